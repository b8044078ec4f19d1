# DrQ-v2 on Pendulum from pixels: TD3 with shifted images, a shared encoder and n-step returns.
# It needs the render extra.
defaults:
  - override /batch: nstep
  - override /augment: shift
  - override /normalization: running
  - override /wrapper: atari  # grey frames
  - override /algo: td3

steps: 4000
env:
  id: Pendulum-v1
  pixels: 44
  action_repeat: 2
  set: {screen_dim: 176}  # quicker to draw than 500
wrapper:
  size: 44
  stack: 3
augment:
  pixels: 2
normalization:
  images: true  # takes the white background away, which would drown the small pole
algo:
  lr: 5e-4
  gamma: 0.97
  tau: 0.01
  warmup_steps: 500
  exploration_noise: {start: 1.0, end: 0.1, steps: 4000}
  target_noise_clip: 0.3
batch:
  size: 64
network:
  share_encoder: true
  channels: [16, 32]
  image_features: 64
  hidden: [128, 128]
eval:
  episodes: 50
  num_envs: 10
