# TD3+BC, with the settings of Fujimoto and Gu (2021). Add dataset.id=...
defaults:
  - override /algo: td3_bc
  - override /dataset: minari

steps: 1_000_000
eval:
  every: 50_000
