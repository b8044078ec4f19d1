# IQL on built-in Pendulum data of mixed quality. It needs no download.
defaults:
  - override /algo: iql
  - override /dataset: demo

steps: 10_000
dataset:
  id: rlx/pendulum/mixed-v0
algo:
  lr: 1e-3
  gamma: 0.95
  tau: 0.02
network:
  hidden: [64, 64]
eval:
  episodes: 50
