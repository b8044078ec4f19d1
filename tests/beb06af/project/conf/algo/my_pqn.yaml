# @package _global_
# Q-learning from many envs at once, with no replay or target network, for one discrete action.
defaults:
  - override /buffer: rollout

algo:
  name: "my_pqn"
  _module_: "my_pqn"  # is imported when this option is chosen
  lr: 5e-4  # the learning rate
  lr_final: 0.0  # where the learning rate ends after schedule_steps; null keeps it constant
  schedule_steps: ${steps}  # the length of the schedules; a resume keeps it
  gamma: 0.99  # the discount
  q_lambda: 0.65  # 0 trusts the values after one step, and 1 not at all
  rollout_steps: 32  # for each env, between updates
  epochs: 2  # passes over each rollout, in minibatches of batch.size
  epsilon: 1.0  # the first chance of a random action
  epsilon_final: 0.05  # the last
  epsilon_steps: ${rlx.share:0.2,${steps}}  # how long it takes to fall
  max_grad_norm: 10.0  # the gradient is scaled down to this norm; null: never

suggested:
  batch_size: 128
  hidden: [128, 128]
  layer_norm: true
