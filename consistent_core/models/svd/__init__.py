"""The filled matrix and its truncated SVD."""
