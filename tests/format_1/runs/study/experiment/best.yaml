# Tuned: algo.lr=0.008643
defaults:
- override /algo: ppo
- override /env: gym
- override /wrapper: none
- override /spec: infer
- override /dataset: none
- override /buffer: rollout
- override /batch: transitions
- override /normalization: none
- override /network: auto
- override /device: cpu
- override /logger: none
steps: 32
eval:
  episodes: 2
  max_steps: 30
device:
  threads: 1
network:
  hidden:
  - 8
batch:
  size: 8
algo:
  lr: 0.00864317730526033
  rollout_steps: 16
  epochs: 1
