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
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.98
  gae_lambda: 0.8
  rollout_steps: 32
  epochs: 10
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
