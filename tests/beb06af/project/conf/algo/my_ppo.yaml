# @package _global_
# Proximal policy optimisation, for discrete and continuous actions.
defaults:
  - override /buffer: rollout

algo:
  name: "my_ppo"
  _module_: "my_ppo"  # is imported when this option is chosen
  lr: 3e-4  # Adam's learning rate
  lr_final: null  # where the learning rate ends after schedule_steps; null keeps it constant
  gamma: 0.99  # the discount
  gae_lambda: 0.95  # 0 trusts the critic after one step, and 1 not at all
  rollout_steps: 1024  # for each env, between updates
  epochs: 10  # passes over each rollout, in minibatches of batch.size
  clip: 0.2  # how far the ratio of new to old probability counts
  clip_final: null  # as lr_final
  schedule_steps: ${steps}  # the length of the schedules; a resume keeps it
  value_weight: 0.5  # of the critic's loss
  entropy_weight: 0.0  # of the bonus for entropy
  max_grad_norm: 0.5  # the gradient is scaled down to this norm; null: never
  normalize_advantages: true  # within each minibatch
  share_encoder: false  # one encoder for actor and critic, as is usual for images
  log_std: 0.0  # the Gaussian's first spread, where [-1, 1] spans the actions
  sequence_length: 16  # for network=gru or lstm: the steps that gradients flow back through

suggested:
  batch_size: 64
  hidden: [64, 64]
  activation: tanh
