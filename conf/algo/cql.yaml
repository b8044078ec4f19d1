# @package _global_
# Conservative Q-learning on a dataset, for one discrete action or bounded continuous ones.
defaults:
  - override /buffer: memmap
  - override /env: dataset

algo:
  name: cql
  lr: 3e-4  # Adam's learning rate
  gamma: 0.99  # the discount
  tau: 0.005  # how far the targets move at each of their updates
  alpha: 1.0  # the weight of the conservative term
  actor_lr: 1e-4  # continuous actions only
  action_samples: 10  # continuous actions only: from each of the three proposals
