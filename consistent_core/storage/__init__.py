"""The archive, declared state and migrations. Nothing here knows a model."""
