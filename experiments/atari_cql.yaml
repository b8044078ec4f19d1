# Discrete CQL on an Atari dataset. For another game: dataset=minari dataset.id=atari/GAME/expert-v0
defaults:
  - override /algo: cql
  - override /wrapper: atari
  - override /dataset: demo

steps: 500_000
algo:
  lr: 5e-5
  target_every: 2000
batch:
  size: 32
network:
  hidden: []
eval:
  every: 50_000
  episodes: 8
  num_envs: 8
suggested:
  clip_rewards: true
