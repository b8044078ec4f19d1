# Runs of steps within an episode.
name: slices
size: 32  # how many in a batch
length: 16  # steps in each
