"""Minari's files: finding, reading and writing them."""
