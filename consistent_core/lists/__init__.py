"""Top-N lists and similar items. Nothing here knows a model."""
