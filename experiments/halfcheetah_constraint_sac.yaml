# SAC on HalfCheetah with a speed limit of 0.5 m/s, on average. It needs the mujoco extra.
defaults:
  - override /algo: sac

addons:
  constraint: {cost: x_velocity, summary: mean, limit: 0.5, lr: 0.02, gain: 0.3}
steps: 50_000
env:
  id: HalfCheetah-v5
  kwargs: {max_episode_steps: 200}  # the multiplier moves when an episode ends
algo:
  lr: [[0, 1e-3], [25_000, 1e-3], [50_000, 0.0]]
  gamma: 0.98
  warmup_steps: 2000
batch:
  size: 128
network:
  hidden: [128, 128]
eval:
  episodes: 100
  num_envs: 20
  stochastic: true  # the limit holds for the policy as it acted in training
  info_keys: [x_velocity:mean]
