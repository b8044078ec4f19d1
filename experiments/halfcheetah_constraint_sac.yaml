# SAC on HalfCheetah with a speed limit: the speed squared may be 0.5 on average, or 100 an episode.
# It needs the mujoco extra.
defaults:
  - override /algo: sac

addons:
  constraint: {limit: 100.0, lr: 0.03}
steps: 50_000
env:
  id: rlx/HalfCheetahCost-v0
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
  stochastic: true  # the limit holds for the policy as it acted in training
  info_keys: [cost:sum]
