"""Comparing runs over seeds. It reads their records as data, and imports neither torch nor them."""
