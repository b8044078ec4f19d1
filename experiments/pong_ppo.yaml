# PPO wins Pong from scratch on two cores: whole games, with sticky actions.
defaults:
  - override /algo: ppo
  - override /env: atari
  - override /normalization: running

steps: 1_000_000
env:
  num_envs: 16
  vector: async
wrapper:
  size: 64
algo:
  lr: 1e-3
  lr_final: 5e-5
  rollout_steps: 32
  epochs: 3
  gae_lambda: 0.9
  clip: 0.2
  entropy_weight: 0.01
  share_encoder: true
batch:
  size: 128
# Without the still background, the small ball is learnt much sooner.
normalization:
  images: true
  rewards: false
network:
  channels: [16, 32, 32]
  image_features: 128
  hidden: []
eval:
  episodes: 16
  num_envs: 16
