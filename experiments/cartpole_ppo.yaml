# PPO on CartPole, with RL Baselines3 Zoo's settings.
defaults:
  - override /algo: ppo

steps: 100_000
env:
  id: CartPole-v1
  num_envs: 8
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.98
  gae_lambda: 0.8
  rollout_steps: 32
  epochs: 20
  clip_final: 0.0
batch:
  size: 256
eval:
  episodes: 20
