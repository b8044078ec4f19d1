# The latest steps, or a dataset, on disk.
name: memmap
capacity: auto  # in steps; auto is `steps` within 100,000 to a million, or a whole dataset
