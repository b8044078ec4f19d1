# SAC on Pendulum, with RL Baselines3 Zoo's settings.
defaults:
  - override /algo: sac

steps: 20_000
env:
  id: Pendulum-v1
algo:
  lr: 1e-3
  warmup_steps: 100
eval:
  episodes: 100
