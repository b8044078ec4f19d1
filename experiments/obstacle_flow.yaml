# A flow policy on paths that pass a wall on either side. Compare algo=bc, which takes their mean.
defaults:
  - override /dataset: demo
  - override /normalization: dataset
  - override /algo: flow

steps: 5000
dataset:
  id: rlx/obstacle/scripted-v0
algo:
  chunk: 16
  execute: 8
eval:
  episodes: 200
  num_envs: 50
  info_keys: [success, hit]
