# Self-play: the present policy plays every side, and learns from all of them.
name: self
runs: []  # other runs' last policies, which are drawn as opponents too, and scored against
