# Connect Four against itself and its earlier copies. It needs the pettingzoo extra.
defaults:
  - override /algo: dqn
  - override /env: pettingzoo
  - override /opponents: pool

steps: 1_200_000
env:
  id: classic/connect_four-v3
  num_envs: 64
opponents:
  present: 0.9
  size: 2
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.9  # a quick win counts for more
  update_every: 64
  gradient_steps: 2
  target_every: 100
  dueling: true
  epsilon_final: 0.25  # without many random moves, it learns openings and overlooks threats
batch:
  size: 128
network:
  grid_channels: [32, 32]
  hidden: [128]
eval:
  episodes: 500
