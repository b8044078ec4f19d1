# PPO with an LSTM, on CartPole without velocities.
defaults:
  - override /algo: ppo
  - override /network: lstm
  - override /normalization: running

steps: 100_000
env:
  id: rlx/CartPoleNoVel-v0
  num_envs: 8
algo:
  lr: 2e-3
  lr_final: 0.0
  rollout_steps: 64
  epochs: 8
  entropy_weight: 0.01
  sequence_length: 8
batch:
  size: 256
network:
  hidden: [64]
  activation: relu
  memory: 64
eval:
  episodes: 20
  num_envs: 20
