# DrQ-v2 on Pendulum from pixels: TD3 with shifted images, a shared encoder and n-step returns.
# It needs the render extra.
defaults:
  - override /batch: nstep
  - override /augment: shift
  - override /algo: td3

steps: 12_000
env:
  id: Pendulum-v1
  pixels: 40
  action_repeat: 2
wrapper:
  stack: 3
augment:
  pixels: 2
algo:
  lr: 1e-3
  gamma: 0.97
  tau: 0.01
  warmup_steps: 500
  actor_every: 2
  exploration_noise: {start: 1.0, end: 0.1, steps: 5000}
  target_noise_clip: 0.3
batch:
  size: 64
network:
  share_encoder: true
  channels: [32, 32]
  image_features: 64
  hidden: [128, 128]
  layer_norm: true
eval:
  episodes: 30
  num_envs: 10
