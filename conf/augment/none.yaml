# The algorithm learns from images as they are.
name: none
