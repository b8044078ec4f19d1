# Clones an Atari player from pixels. For another game: dataset=minari dataset.id=atari/GAME/expert-v0
defaults:
  - override /algo: bc
  - override /env: dataset
  - override /wrapper: atari
  - override /dataset: demo
  - override /normalization: dataset

steps: 4000
algo:
  lr: 2e-3
  lr_final: 0.0
  shift: [4, 0]
optimizer:
  weight_decay: 0.1
batch:
  size: 64
# Without the still background, the small ball is learnt within minutes.
normalization:
  images: true
network:
  channels: [16, 32, 32]
  image_features: 256
  hidden: []
eval:
  episodes: 8
  num_envs: 8
  video: true
