"""Work that runs in its own process: the queue, analyses, sweeps, figure regeneration and export."""
