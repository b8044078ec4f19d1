# TD3 on Pendulum.
defaults:
  - override /algo: td3

steps: 20_000
env:
  id: Pendulum-v1
algo:
  gamma: 0.98
network:
  hidden: [64, 64]
eval:
  episodes: 100
