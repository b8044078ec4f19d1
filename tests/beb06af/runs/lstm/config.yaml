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
steps: 64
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
  name: ppo
  lr: 0.0003
  lr_final: null
  gamma: 0.99
  gae_lambda: 0.95
  rollout_steps: 16
  epochs: 1
  clip: 0.2
  clip_final: null
  schedule_steps: 64
  value_weight: 0.5
  entropy_weight: 0.0
  max_grad_norm: 0.5
  normalize_advantages: true
  share_encoder: false
  log_std: 0.0
  sequence_length: 4
env:
  name: gym
  id: rlx/CartPoleNoVel-v0
  kwargs: {}
  num_envs: 2
  vector: sync
  workers: 2
  timeout: 60.0
  layout_seed: seed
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
  name: none
buffer:
  name: rollout
batch:
  name: transitions
  size: 8
  offline_share: null
normalization:
  name: none
network:
  name: lstm
  hidden:
  - 8
  activation: tanh
  channels:
  - 32
  - 64
  - 64
  image_features: 512
  memory: 4
  layer_norm: false
  grid_channels: []
  hidden_after: []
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
