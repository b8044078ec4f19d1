format: 1
eval:
  every: null
  episodes: 2
  num_envs: 1
  max_steps: 30
  video: false
  info_keys: []
checkpoint:
  every: 50
  minutes: 10.0
  keep: 2
seed: 0
steps: 80
debug: false
init_from: null
imports: []
algo:
  name: dqn
  lr: 0.0005
  lr_final: null
  schedule_steps: 80
  gamma: 0.99
  warmup_steps: 20
  update_every: 4
  gradient_steps: 2
  target_every: 5
  epsilon: 1.0
  epsilon_final: 0.05
  epsilon_steps: 16
  double: true
  dueling: false
  max_grad_norm: 10.0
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
  name: memmap
  capacity: 50
batch:
  name: nstep
  size: 8
  n: 3
  gamma: 0.99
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
device:
  name: cpu
  threads: 1
  compile: false
  precision: float32
logger:
  name: none
