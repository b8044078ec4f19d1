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
steps: 40
debug: false
init_from: /srv/project/runs/priorities
init_checkpoint: last
init_parts: policy
init_warmup: policy
imports: []
label: null
jobs_per_gpu: null
variants: {}
algo:
  name: dqn
  lr: 0.0005
  lr_final: null
  schedule_steps: 40
  gamma: 0.99
  warmup_steps: 16
  update_every: 4
  gradient_steps: 2
  target_every: 100
  epsilon: 0.1
  epsilon_final: 0.05
  epsilon_steps: 8
  double: true
  dueling: true
  max_grad_norm: 10.0
env:
  name: gym
  id: CartPole-v1
  kwargs: {}
  num_envs: 1
  vector: sync
  workers: 1
  timeout: 60.0
  layout_seed: 0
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
  name: replay
  capacity: 64
batch:
  name: transitions
  size: 8
  offline_share: null
normalization:
  name: none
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
