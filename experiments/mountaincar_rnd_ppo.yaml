# PPO with a bonus for novel states on MountainCar.
defaults:
  - override /algo: ppo
  - override /normalization: running

addons:
  rnd: {weight: 10.0}
steps: 200_000
env:
  id: MountainCar-v0
  num_envs: 8
algo:
  lr: 1e-3
  lr_final: 0.0
  rollout_steps: 128
  epochs: 4
batch:
  size: 128
eval:
  episodes: 100
  num_envs: 20
