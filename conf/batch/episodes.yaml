# Whole episodes.
name: episodes
size: 8
