# @package _global_
# TD3+BC on a dataset, for bounded continuous actions.
defaults:
  - override /buffer: memmap
  - override /env: dataset
  - override /normalization: dataset

algo:
  name: "my_td3_bc"
  _module_: "my_td3_bc"  # is imported when this option is chosen
  lr: 3e-4  # Adam's learning rate
  gamma: 0.99  # the discount
  tau: 0.005  # how far the targets move at each of their updates
  alpha: 2.5  # the weight of Q against cloning; 0 is behaviour cloning
  actor_every: 2  # updates between those of the actor and the targets
  target_noise: 0.2  # the spread of the noise on the target's action
  target_noise_clip: 0.5  # its limit
