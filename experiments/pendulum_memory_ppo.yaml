# PPO with an LSTM, on Pendulum without its velocity.
defaults:
  - override /algo: ppo
  - override /network: lstm
  - override /normalization: running

steps: 100_000
env:
  id: rlx/PendulumNoVel-v0
  num_envs: 8
algo:
  lr: 3e-3
  lr_final: 0.0
  gamma: 0.95
  gae_lambda: 0.9
  rollout_steps: 128
  epochs: 10
  sequence_length: 8
batch:
  size: 256
network:
  hidden: [64]
  activation: relu
  memory: 64
eval:
  episodes: 100
  num_envs: 20
