format: 1
eval:
  every: 500000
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
steps: 80
debug: false
init_from: null
imports: []
algo:
  name: ppo
  lr: 0.00025
  lr_final: 0.0
  gamma: 0.99
  gae_lambda: 0.95
  rollout_steps: 16
  epochs: 1
  clip: 0.1
  clip_final: 0.0
  schedule_steps: 200
  value_weight: 0.5
  entropy_weight: 0.01
  max_grad_norm: 0.5
  normalize_advantages: true
  share_encoder: true
  log_std: 0.0
env:
  name: atari
  id: ALE/Breakout-v5
  kwargs: {}
  num_envs: 2
  vector: sync
  frame_skip: 4
  sticky_actions: 0.25
  noop_max: 30
  life_loss: true
  clip_rewards: true
wrapper:
  name: atari
  apply: {}
  stack: 4
  size: 12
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
  - 2
  - 2
  - 2
  image_features: 8
device:
  name: cpu
  threads: 1
  compile: false
  precision: float32
logger:
  name: none
