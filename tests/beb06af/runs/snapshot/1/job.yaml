format: 1
label: ''
overrides:
- logger=none
- device=cpu
- device.threads=1
- network.hidden=[8]
- batch.size=8
- eval.episodes=2
- eval.max_steps=30
- algo=pqn
- algo.rollout_steps=16
- env.id=corridor\:PinnedCorridor-v0
- env.info_keys=[error\:mean]
- eval.info_keys=[error]
- checkpoint.best_by=eval/error
- steps=32
- seed=1
config:
  seed: 1
  steps: 32
  eval:
    every: null
    episodes: 2
    num_envs: 1
    max_steps: 30
    epsilon: 0.0
    video: false
    info_keys:
    - error
    variants: []
    offline: false
    offline_steps: 10000
    offline_gamma: null
  checkpoint:
    every: null
    minutes: 10.0
    keep: 2
    best_by: eval/error
    best_is: null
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
    name: pqn
    lr: 0.0005
    lr_final: 0.0
    schedule_steps: 32
    gamma: 0.99
    q_lambda: 0.65
    rollout_steps: 16
    epochs: 2
    epsilon: 1.0
    epsilon_final: 0.05
    epsilon_steps: 6
    max_grad_norm: 10.0
  env:
    name: gym
    id: corridor:PinnedCorridor-v0
    kwargs: {}
    num_envs: 1
    vector: sync
    workers: auto
    timeout: 60.0
    layout_seed: auto
    info_keys:
    - error:mean
    set: {}
  wrapper:
    name: none
    apply: {}
    stack: 1
    key_order: auto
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
    name: auto
    hidden:
    - 8
    activation: relu
    channels:
    - 32
    - 64
    - 64
    image_features: 512
    layer_norm: true
    grid_channels: auto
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
    compile: auto
    precision: auto
    fastpath: true
  logger:
    name: none
