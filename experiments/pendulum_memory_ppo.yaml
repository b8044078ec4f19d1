# PPO with an LSTM, on Pendulum without its velocity.
defaults:
  - override /algo: ppo
  - override /network: lstm
  - override /normalization: running

steps: 100_000
env:
  id: rlx/PendulumNoVel-v0
  num_envs: 16
algo:
  lr: 2e-3
  lr_final: 0.0
  gamma: 0.96
  gae_lambda: 0.9
  rollout_steps: 64
  sequence_length: 8
  log_std: 0.5
  entropy_weight: 0.05  # without it, half the seeds stop exploring too soon
  # The values teach a shared memory the velocity sooner than the policy's gradient does.
  share_encoder: true
  value_weight: 20.0
batch:
  size: 128
network:
  hidden: []
  memory: 64
  hidden_after: [64]
  activation: relu
eval:
  episodes: 100
  num_envs: 20
