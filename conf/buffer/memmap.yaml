# The latest steps, or a dataset, on disk.
name: memmap
capacity: auto  # in steps; auto is a million online, and the whole of a dataset
