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
steps: 32
debug: false
init_from: null
imports: []
algo:
  name: ppo
  lr: 0.00864317730526033
  lr_final: null
  gamma: 0.99
  gae_lambda: 0.95
  rollout_steps: 16
  epochs: 1
  clip: 0.2
  clip_final: null
  schedule_steps: 32
  value_weight: 0.5
  entropy_weight: 0.0
  max_grad_norm: 0.5
  normalize_advantages: true
  share_encoder: false
  log_std: 0.0
env:
  name: gym
  id: CartPole-v1
  kwargs: {}
  num_envs: 1
  vector: sync
wrapper:
  name: none
  apply: {}
  stack: 1
spec:
  name: infer
  exclude: []
dataset:
  name: none
buffer:
  name: rollout
batch:
  name: transitions
  size: 8
normalization:
  name: none
network:
  name: auto
  hidden:
  - 8
  activation: tanh
  channels:
  - 32
  - 64
  - 64
  image_features: 512
device:
  name: cpu
  threads: 1
  compile: false
  precision: float32
logger:
  name: none
