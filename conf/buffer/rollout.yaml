# The steps of one on-policy update.
name: rollout
