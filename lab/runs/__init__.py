"""Stored runs: the run folder, and training, resuming, predicting and exporting through it."""
