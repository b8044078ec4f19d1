"""The processes of a data-parallel run, and what they compute together."""
