# SAC with hindsight in a maze with a sparse reward. It needs the robotics extra.
defaults:
  - override /algo: sac
  - override /batch: hindsight

steps: 20_000
env:
  id: gymnasium_robotics:PointMaze_UMaze-v3
  num_envs: 4
  kwargs: {continuing_task: false}
  info_keys: [success]
algo:
  gamma: 0.98
  tau: 0.02
  temperature: 0.01
  update_every: 2
network:
  hidden: [64, 64]
eval:
  episodes: 100
  num_envs: 10
  info_keys: [success]
