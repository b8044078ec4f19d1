# No env: offline training without evaluation.
name: none
