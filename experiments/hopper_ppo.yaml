# PPO on Hopper, which needs the mujoco extra.
defaults:
  - override /algo: ppo
  - override /normalization: running

steps: 1_000_000
env:
  id: Hopper-v5
  num_envs: 8
algo:
  lr: 5e-4
  lr_final: 0.0
  rollout_steps: 256
batch:
  size: 128
eval:
  episodes: 20
