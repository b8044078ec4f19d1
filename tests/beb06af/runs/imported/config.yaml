format: 1
eval:
  every: null
  episodes: 2
  num_envs: 1
  max_steps: 30
  epsilon: 0.0
  video: false
  info_keys: []
  variants: []
  offline: false
  offline_steps: 10000
  offline_gamma: null
checkpoint:
  every: null
  minutes: 10.0
  keep: 2
  best_by: null
  best_is: null
seed: 0
steps: 20
debug: false
init_from: null
init_checkpoint: last
init_parts: policy
init_warmup: policy
imports: []
label: null
jobs_per_gpu: null
variants: {}
algo:
  name: rebrac
  lr: 0.001
  gamma: 0.99
  tau: 0.005
  actor_beta: 0.01
  critic_beta: 0.01
  actor_every: 2
  target_noise: 0.2
  target_noise_clip: 0.5
  critic_layer_norm: true
env:
  name: dataset
  id: Pendulum-v1
  kwargs:
    max_episode_steps: 200
  num_envs: 1
  vector: sync
  workers: 1
  timeout: 60.0
  layout_seed: seed
  pooled_frames: 1
  noop_max: 30
  fire_reset: false
  clip_rewards: false
  info_keys: []
  set: {}
wrapper:
  name: none
  apply: {}
  stack: 1
  key_order: null
spec:
  name: infer
  exclude: []
  action_mask: null
dataset:
  name: minari
  id: pinned/imported-v0
  min_return: null
  best_fraction: null
  episodes: null
buffer:
  name: memmap
  capacity: 33
batch:
  name: transitions
  size: 8
  offline_share: null
normalization:
  name: dataset
  observations: true
  images: false
  rewards: false
  gamma: 0.99
  clip: 10.0
network:
  name: auto
  hidden:
  - 8
  activation: relu
  channels:
  - 32
  - 64
  - 64
  image_features: 512
  layer_norm: false
  grid_channels: []
optimizer:
  name: adam
  betas:
  - 0.9
  - 0.999
  eps: null
  weight_decay: 0.0
tasks:
  name: none
continual:
  name: none
device:
  name: cpu
  threads: 1
  compile: false
  precision: float32
  fastpath: true
logger:
  name: none
