format: 1
label: algo.lr=0.01
config:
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
  steps: 40
  debug: false
  init_from: null
  imports: []
  algo:
    name: td3
    lr: 0.01
    gamma: 0.99
    tau: 0.005
    warmup_steps: 20
    update_every: 1
    gradient_steps: 1
    actor_every: 2
    exploration_noise: 0.1
    target_noise: 0.2
    target_noise_clip: 0.5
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
    capacity: auto
  batch:
    name: transitions
    size: 8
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
    compile: auto
    precision: auto
  logger:
    name: none
