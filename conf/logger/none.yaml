# Only the run's folder.
name: none
