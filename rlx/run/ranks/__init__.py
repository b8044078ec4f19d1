"""One run over several processes. Rank 0 runs the loop, and the others train when it calls."""
