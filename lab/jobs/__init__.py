"""Work in other processes: the workers, and the queue, the sweeps and the analyses on top of them."""
