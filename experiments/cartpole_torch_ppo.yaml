# PPO on CartPole in torch, where acting and stepping 256 envs are one compiled graph.
defaults:
  - override /algo: ppo

steps: 2_000_000
env:
  id: rlx/CartPole-v0
  num_envs: 256
  vector: native
algo:
  lr: 1e-3
  lr_final: 0.0
  rollout_steps: 32
  epochs: 4
batch:
  size: 2048
device:
  compile: quick
eval:
  episodes: 20
  num_envs: 20
