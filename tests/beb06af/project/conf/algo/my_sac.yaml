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
  warmup_steps: 1000  # no updates until then, and random actions unless there is an init_from
  update_every: 1  # environment steps
  gradient_steps: 1  # at each update
  temperature: 1.0  # the first weight of the entropy
  tune_temperature: true  # false keeps it as it is
  entropy_per_action: -1.0  # the entropy that tuning aims for, for each element of the action
  critics: 2  # how many
  target_critics: 2  # the target is the least of so many, drawn anew for each step
  critic_steps: 1  # of the critics, for each gradient step of the actor
  critic_layer_norm: false  # after each hidden layer of the critics
  critic_dropout: 0.0  # the share of their hidden units that each pass drops
  actor_value: min  # the actor raises the critics' min, or their mean
