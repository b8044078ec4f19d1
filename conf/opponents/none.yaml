# The run's policies play every agent, unless `runs` names opponents.
name: none
runs: []  # other runs, whose last policies are the opponents, and are scored against
