# PPO on HalfCheetah with a speed limit: the speed squared may be 0.5 on average, or 100 an episode.
# It needs the mujoco extra.
defaults:
  - override /algo: ppo
  - override /normalization: running

addons:
  constraint: {limit: 100.0}
steps: 400_000
env:
  id: rlx/HalfCheetahCost-v0
  num_envs: 8
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.98
  rollout_steps: 200
  log_std: -1.0
batch:
  size: 200
eval:
  episodes: 100
  stochastic: true  # the limit holds for the policy as it acted in training
  info_keys: [cost:sum]
