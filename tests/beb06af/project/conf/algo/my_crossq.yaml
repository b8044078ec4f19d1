# @package _global_
# CrossQ, for bounded continuous actions. The network group shapes the actor.
defaults:
  - override /buffer: replay

algo:
  name: "my_crossq"
  _module_: "my_crossq"  # is imported when this option is chosen
  lr: 1e-3  # Adam's learning rate
  gamma: 0.99  # the discount
  warmup_steps: 1000  # no updates until then, and random actions unless there is an init_from
  update_every: 1  # environment steps
  gradient_steps: 1  # at each update
  actor_every: 3  # gradient steps of the critics between those of the actor
  temperature: 1.0  # the first weight of the entropy
  entropy_per_action: -1.0  # the entropy that tuning aims for, for each element of the action
  critic_hidden: [512, 512]  # the paper's [2048, 2048] needs a GPU
  momentum: 0.99  # how slowly the critics' running statistics change
  renorm_warmup: 100_000  # gradient steps of plain batch normalisation, before renormalisation

suggested:
  betas: [0.5, 0.999]
