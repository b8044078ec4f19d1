# PPO on MiniGrid's DoorKey, from its 7x7 view. It needs the minigrid extra.
defaults:
  - override /algo: ppo

steps: 100_000
env:
  id: minigrid:MiniGrid-DoorKey-5x5-v0
  num_envs: 8
spec:
  exclude: [mission]
algo:
  lr: 1e-3
  lr_final: 0.0
  rollout_steps: 128
  epochs: 4
  entropy_weight: 0.01
  share_encoder: true
batch:
  size: 128
network:
  hidden: [64]
eval:
  episodes: 100
