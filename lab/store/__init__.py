"""The run folder and the caches."""
