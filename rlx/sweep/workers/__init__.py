"""Where a job runs: its process, its GPU, and what Ray and Slurm need."""
