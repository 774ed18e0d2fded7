"""Atomic writes, the caches, and where they live."""
