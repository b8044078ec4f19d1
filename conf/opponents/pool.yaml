# Self-play against earlier copies of the policy, which keeps it from going round in circles.
name: pool
size: 10  # the copies that are kept; a new one replaces the oldest
every: ${rlx.share:0.05,${steps}}  # steps between two copies
present: 0.5  # the share of games against the present policy, in which both sides learn
runs: []  # other runs' last policies, which are drawn as opponents too, and scored against
