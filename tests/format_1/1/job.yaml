format: 1
label: ''
config:
  eval:
    every: null
    episodes: 1
    num_envs: 1
    max_steps: 20
    video: false
    info_keys: []
  checkpoint:
    every: null
    minutes: 10.0
    keep: 2
  seed: 1
  steps: 40
  debug: false
  init_from: null
  imports: []
  algo:
    name: sac
    lr: 0.001
    gamma: 0.99
    tau: 0.005
    warmup_steps: 20
    update_every: 1
    gradient_steps: 1
    temperature: 1.0
    tune_temperature: true
    entropy_per_action: -1.0
  env:
    name: gym
    id: Pendulum-v1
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
    name: replay
    capacity: 100
  batch:
    name: transitions
    size: 8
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
    - 4
    activation: relu
    channels:
    - 32
    - 64
    - 64
    image_features: 512
  device:
    name: cpu
    threads: auto
    compile: auto
    precision: auto
  logger:
    name: none
