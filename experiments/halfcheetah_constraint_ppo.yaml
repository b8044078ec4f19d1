# PPO on HalfCheetah with a speed limit of 0.5 m/s, on average. It needs the mujoco extra.
defaults:
  - override /algo: ppo
  - override /normalization: running

addons:
  constraint: {cost: x_velocity, summary: mean, limit: 0.5}
steps: 400_000
env:
  id: HalfCheetah-v5
  num_envs: 8
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.98
  rollout_steps: 250
  log_std: -1.0
batch:
  size: 250
eval:
  episodes: 20
  num_envs: 20
  stochastic: true  # the limit holds for the policy as it acted in training
  info_keys: [x_velocity:mean]
