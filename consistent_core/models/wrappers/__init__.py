"""Models around other models, and around the caller's own code."""
