"""The named data sets and tasks: where they lie, how they are read, and how to get them."""
