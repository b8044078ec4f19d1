# PPO in 16 envs, with batches large enough to share out: add device.processes=2.
# It needs the mujoco extra.
defaults:
  - override /algo: ppo
  - override /normalization: running

steps: 1_000_000
env:
  id: HalfCheetah-v5
  num_envs: 16
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.98
  gae_lambda: 0.92
  rollout_steps: 256
  epochs: 10
  log_std: -1.0
batch:
  size: 1024
eval:
  episodes: 10
  num_envs: 10
