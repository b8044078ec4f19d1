# PPO on an Atari game, with the settings of Schulman et al. (2017). A full run needs a GPU.
defaults:
  - override /algo: ppo
  - override /env: atari

steps: 10_000_000
env:
  num_envs: 8
algo:
  lr: 2.5e-4
  lr_final: 0.0
  rollout_steps: 128
  epochs: 4
  clip: 0.1
  clip_final: 0.0
  entropy_weight: 0.01
  share_encoder: true
batch:
  size: 256
network:
  hidden: []
eval:
  every: 500_000
