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
steps: 80
debug: false
init_from: null
init_checkpoint: last
init_parts: policy
init_warmup: policy
imports: []
label: null
jobs_per_gpu: null
variants:
  light:
    kwargs:
      g: 5.0
  long:
    set:
      l: 1.5
algo:
  name: sac
  lr: 0.001
  gamma: 0.99
  tau: 0.005
  warmup_steps: 16
  update_every: 4
  gradient_steps: 1
  temperature: 1.0
  tune_temperature: true
  entropy_per_action: -1.0
  critics: 2
  target_critics: 2
  critic_steps: 1
  critic_layer_norm: false
  critic_dropout: 0.0
  actor_value: min
env:
  name: gym
  id: Pendulum-v1
  kwargs:
    max_episode_steps: 12
  num_envs: 1
  vector: sync
  workers: 1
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
  name: replay
  capacity: 64
batch:
  name: transitions
  size: 8
  offline_share: null
normalization:
  name: running
  observations: true
  images: false
  rewards: true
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
  name: sequence
  order:
  - light
  - long
  steps:
  - 40
  - 40
  label: false
  drift: false
  keep_replay: true
continual:
  name: ewc
  weight: 10.0
  samples: 4
device:
  name: cpu
  threads: 1
  compile: false
  precision: float32
  fastpath: true
logger:
  name: none
