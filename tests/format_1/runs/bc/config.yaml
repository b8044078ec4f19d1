format: 1
eval:
  every: null
  episodes: 2
  num_envs: 1
  max_steps: 30
  video: false
  info_keys: []
checkpoint:
  every: null
  minutes: 10.0
  keep: 2
seed: 0
steps: 20
debug: false
init_from: null
imports: []
algo:
  name: bc
  lr: 0.001
  lr_final: null
  schedule_steps: 20
  max_grad_norm: null
  validation: 0.1
  shift:
  - 0
  - 0
env:
  name: dataset
  id: CartPole-v1
  kwargs:
    max_episode_steps: 500
  num_envs: 1
  vector: sync
  pooled_frames: 1
  noop_max: 30
wrapper:
  name: none
  apply: {}
  stack: 1
spec:
  name: infer
  exclude: []
dataset:
  name: minari
  id: pinned/cartpole-v0
  min_return: null
  best_fraction: null
  episodes: null
buffer:
  name: memmap
  capacity: 116
batch:
  name: slices
  size: 8
  length: 4
normalization:
  name: none
network:
  name: gru
  hidden:
  - 8
  activation: relu
  channels:
  - 32
  - 64
  - 64
  image_features: 512
  memory: 4
device:
  name: cpu
  threads: 1
  compile: false
  precision: float32
logger:
  name: none
