# PPO on Pendulum.
defaults:
  - override /algo: ppo
  - override /normalization: running

steps: 100_000
env:
  id: Pendulum-v1
  num_envs: 4
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.95
  rollout_steps: 512
eval:
  episodes: 100
