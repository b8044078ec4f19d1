# @package _global_
# SAC whose critics learn quantiles of the return, for bounded continuous actions.
defaults:
  - override /buffer: replay

algo:
  name: tqc
  lr: 1e-3  # Adam's learning rate
  gamma: 0.99  # the discount
  tau: 0.005  # how far the targets move at each of their updates
  warmup_steps: 1000  # no updates until then, and random actions unless there is an init_from
  update_every: 1  # environment steps
  gradient_steps: 1  # at each update
  temperature: 1.0  # the first weight of the entropy
  entropy_per_action: -1.0  # the entropy that tuning aims for, for each element of the action
  critics: 2  # how many
  quantiles: 25  # of each critic
  dropped: 2  # for each critic, so many of the highest quantiles are left out of the target
