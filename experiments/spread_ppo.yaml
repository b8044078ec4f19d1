# MAPPO: three agents cover three landmarks, with one policy and a central critic.
# It needs the pettingzoo extra.
defaults:
  - override /algo: ppo
  - override /env: pettingzoo
  - override /normalization: running

steps: 600_000
env:
  id: mpe2.simple_spread_v4
  num_envs: 16
agents:
  critic: central
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.95
  gae_lambda: 0.9
  rollout_steps: 50
  epochs: 8
  entropy_weight: 0.01
batch:
  size: 400
network:
  hidden: [128, 128]
  activation: relu
eval:
  episodes: 200
