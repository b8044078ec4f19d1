# The latest steps, or a dataset, in memory.
name: replay
capacity: auto  # in steps; auto is a million online, and the whole of a dataset
