# Connect Four against a pool of its earlier selves. It needs the pettingzoo extra.
defaults:
  - override /algo: ppo
  - override /env: pettingzoo
  - override /opponents: pool

steps: 1_500_000
env:
  id: classic/connect_four-v3
  num_envs: 64
opponents:
  present: 0.8
  size: 4
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.97
  gae_lambda: 0.7
  rollout_steps: 32
  epochs: 3
  entropy_weight: 0.05
  share_encoder: true
batch:
  size: 256
network:
  grid_channels: [32, 32]
  hidden: [128]
  activation: relu
eval:
  episodes: 500
