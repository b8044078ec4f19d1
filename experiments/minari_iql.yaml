# IQL, with the locomotion settings of Kostrikov et al. (2022). Add dataset.id=...
defaults:
  - override /algo: iql
  - override /dataset: minari
  - override /normalization: dataset

steps: 1_000_000
normalization:
  observations: false
  rewards: true  # the paper scales rewards too, though by the range of returns
eval:
  every: 50_000
