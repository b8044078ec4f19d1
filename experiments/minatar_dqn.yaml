# DQN on MinAtar's Breakout, with the settings of rainbow. It needs the minatar extra.
defaults:
  - override /algo: dqn

steps: 1_000_000
env:
  id: MinAtar/Breakout-v1
  num_envs: 16
algo:
  lr: 5e-4
  lr_final: 0.0
  warmup_steps: 5000
  update_every: 16
  gradient_steps: 1
  target_every: 250
  epsilon_final: 0.05
  epsilon_steps: 100_000
buffer:
  capacity: 100_000
batch:
  size: 64
network:
  hidden: []
eval:
  episodes: 100
  num_envs: 20
  max_steps: 5000
