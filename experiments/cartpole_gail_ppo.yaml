# GAIL on CartPole: PPO learns from ten scripted episodes, and never sees the env's reward.
defaults:
  - cartpole_ppo
  - override /dataset: demo

addons: [gail]
dataset:
  id: rlx/cartpole/scripted-v0
algo:
  gamma: 0.99
  gae_lambda: 0.95
  rollout_steps: 128
  epochs: 8  # with more, the policy outruns the discriminator
eval:
  episodes: 100
  num_envs: 20
