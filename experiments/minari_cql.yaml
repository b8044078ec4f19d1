# CQL, with the locomotion settings of Kumar et al. (2020). Add dataset.id=...
defaults:
  - override /algo: cql
  - override /dataset: minari

steps: 1_000_000
algo:
  alpha: 5.0
network:
  hidden: [256, 256, 256]
eval:
  every: 50_000
