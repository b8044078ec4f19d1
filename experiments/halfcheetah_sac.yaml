# SAC on HalfCheetah, with RL Baselines3 Zoo's settings. It needs the mujoco extra.
defaults:
  - override /algo: sac

steps: 1_000_000
env:
  id: HalfCheetah-v5
algo:
  lr: 3e-4
  warmup_steps: 10_000
eval:
  episodes: 20
