# Whole episodes.
name: episodes
size: 8  # how many in a batch
