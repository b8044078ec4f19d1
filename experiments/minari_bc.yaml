# Behaviour cloning, as the baseline of Fujimoto and Gu (2021). Add dataset.id=...
defaults:
  - override /algo: bc
  - override /dataset: minari
  - override /normalization: dataset

steps: 1_000_000
algo:
  lr: 3e-4
eval:
  every: 50_000
