# The latest steps, or a dataset, in memory.
name: replay
capacity: auto  # in steps; auto is `steps` within 100,000 to a million, or a whole dataset
