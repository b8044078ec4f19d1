# The other sides make random legal moves.
name: random
runs: []  # other runs' last policies, which are drawn as opponents too, and scored against
