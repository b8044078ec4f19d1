# SAC with hindsight in a maze with a sparse reward. It needs the robotics extra.
defaults:
  - override /algo: sac
  - override /batch: hindsight

steps: 14_000
env:
  id: gymnasium_robotics:PointMaze_UMaze-v3
  num_envs: 8
  kwargs: {continuing_task: false}
  info_keys: [success]
algo:
  lr: 2e-3
  tau: 0.05
  temperature: 0.1
network:
  hidden: [64, 64]
eval:
  episodes: 100
  num_envs: 10
  info_keys: [success]
