"""Domains, named tasks, readers for files, and batched augmentation."""
