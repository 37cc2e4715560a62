"""Canonical forms of ratings with any number of coordinates."""
