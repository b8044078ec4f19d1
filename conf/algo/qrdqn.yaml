# @package _global_
# DQN that learns quantiles of the return, for one discrete action.
defaults:
  - override /buffer: replay

algo:
  name: qrdqn
  lr: 5e-4  # Adam's learning rate
  lr_final: null  # where the learning rate ends after schedule_steps; null keeps it constant
  schedule_steps: ${steps}  # the length of the schedules; a resume keeps it
  gamma: 0.99  # the discount
  warmup_steps: 1000  # no updates until then, and random actions unless there is an init_from
  update_every: 4  # environment steps
  gradient_steps: 2  # at each update
  target_every: 100  # gradient steps between copies to the target network
  epsilon: 1.0  # the first chance of a random action
  epsilon_final: 0.05  # the last
  epsilon_steps: ${rlx.share:0.2,${steps}}  # how long it takes to fall
  double: true  # the network chooses the next action, and the target values it
  dueling: false  # separate heads for the value and the advantages
  max_grad_norm: null  # the gradient is scaled down to this norm; null: never
  quantiles: 32  # of each action's return
  noisy: null  # the first spread of noisy layers in the head, such as 0.5; they explore without epsilon

suggested:
  batch_size: 64
