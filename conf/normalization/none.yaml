# Observations and rewards as they are.
name: none
