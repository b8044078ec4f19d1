# Runs of steps within an episode.
name: slices
size: 32
length: 16
