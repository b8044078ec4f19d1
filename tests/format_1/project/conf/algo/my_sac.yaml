# @package _global_
# Soft actor-critic, for bounded continuous actions.
defaults:
  - override /buffer: replay

algo:
  name: "my_sac"
  _module_: "my_sac"  # is imported when this option is chosen
  lr: 1e-3  # Adam's learning rate
  gamma: 0.99  # the discount
  tau: 0.005  # how far the targets move at each of their updates
  warmup_steps: 1000  # random actions and no updates until then
  update_every: 1  # environment steps
  gradient_steps: 1  # at each update
  temperature: 1.0  # the first weight of the entropy
  tune_temperature: true  # false keeps it as it is
  entropy_per_action: -1.0  # the entropy that tuning aims for, for each element of the action
