"""Threads, memory, progress, atomic writes and array types."""
