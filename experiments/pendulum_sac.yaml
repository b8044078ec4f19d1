# SAC on Pendulum.
defaults:
  - override /algo: sac

steps: 20_000
env:
  id: Pendulum-v1
algo:
  lr: 1e-3
  warmup_steps: 100
network:
  hidden: [64, 64]
eval:
  episodes: 100
