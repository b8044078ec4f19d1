# PPO on LunarLander, which needs the box2d extra.
defaults:
  - override /algo: ppo

steps: 1_000_000
env:
  id: LunarLander-v3
  num_envs: 16
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.999
  gae_lambda: 0.98
  rollout_steps: 1024
  epochs: 4
  entropy_weight: 0.01
batch:
  size: 128
eval:
  episodes: 50
