"""Named random streams, and the record of the system that a run ran on."""
