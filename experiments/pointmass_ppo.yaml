# PPO on the example of an env in torch, whose rollout stays on the device.
defaults:
  - override /algo: ppo

steps: 1_000_000
env:
  id: rlx/PointMass-v0
  num_envs: 1024
  vector: native
algo:
  lr: 3e-3
  gamma: 0.95
  rollout_steps: 16
  epochs: 4
batch:
  size: 2048
eval:
  episodes: 100
