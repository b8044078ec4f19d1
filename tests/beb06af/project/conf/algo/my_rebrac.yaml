# @package _global_
# ReBRAC on a dataset, for bounded continuous actions.
defaults:
  - override /buffer: memmap
  - override /env: dataset

algo:
  name: "my_rebrac"
  _module_: "my_rebrac"  # is imported when this option is chosen
  lr: 1e-3  # Adam's learning rate
  gamma: 0.99  # the discount
  tau: 0.005  # how far the targets move at each of their updates
  actor_beta: 0.01  # the weight of cloning; the paper tunes it for each dataset, from 0.001 to 0.1
  critic_beta: 0.01  # of the target's penalty for leaving the dataset's next action; up to 0.5
  actor_every: 2  # updates between those of the actor and the targets
  target_noise: 0.2  # the spread of the noise on the target's action
  target_noise_clip: 0.5  # its limit
  critic_layer_norm: true  # after each hidden layer of the critics

suggested:
  batch_size: 1024
  hidden: [256, 256, 256]
