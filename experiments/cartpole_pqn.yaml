# PQN on CartPole.
defaults:
  - override /algo: pqn

steps: 500_000
env:
  id: CartPole-v1
  num_envs: 32
algo:
  q_lambda: 0.95
  rollout_steps: 64
  epochs: 4
  epsilon_final: 0.2
eval:
  episodes: 100
