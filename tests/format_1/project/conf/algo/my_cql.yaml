# @package _global_
# Conservative Q-learning on a dataset, for one discrete action or bounded continuous ones.
defaults:
  - override /buffer: memmap
  - override /env: dataset

algo:
  name: "my_cql"
  _module_: "my_cql"  # is imported when this option is chosen
  lr: 3e-4  # Adam's learning rate
  gamma: 0.99  # the discount
  alpha: 1.0  # the weight of the conservative term
  target_every: 200  # discrete actions only: updates between copies to the target network
  tau: 0.005  # continuous actions only: how far the targets move at each update
  actor_lr: 1e-4  # continuous actions only
  action_samples: 10  # continuous actions only: from each of the three proposals
