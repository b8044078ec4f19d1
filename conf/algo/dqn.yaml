# @package _global_
# Deep Q-learning, for one discrete action. For n-step targets, add batch=nstep.
defaults:
  - override /buffer: replay

algo:
  name: dqn
  lr: 5e-4
  lr_final: null  # where the learning rate ends after schedule_steps; null keeps it constant
  schedule_steps: ${steps}
  gamma: 0.99
  warmup_steps: 1000  # random actions and no updates until then
  update_every: 4  # environment steps
  gradient_steps: 2  # at each update
  target_every: 100  # gradient steps between copies to the target network
  epsilon: 1.0
  epsilon_final: 0.05
  epsilon_steps: ${rlx.share:0.2,${steps}}
  double: true
  dueling: false
  max_grad_norm: 10.0

suggested:
  batch_size: 64
