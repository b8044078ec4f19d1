# DQN on Taxi, with its action mask. To compare, add spec.action_mask=null.
defaults:
  - override /algo: dqn

steps: 40_000
env:
  id: Taxi-v4
  num_envs: 8
spec:
  action_mask: info.action_mask
algo:
  lr: 2e-3
  lr_final: 0.0
  gamma: 0.95
  update_every: 64
  gradient_steps: 8
  target_every: 40
  epsilon_final: 0.1
batch:
  size: 128
network:
  hidden: [64]
eval:
  episodes: 200
  num_envs: 50
