"""Domains, batches and augmentation. ``benchmarks`` has the named sets, and ``readers`` reads users' own."""
