# Tic-tac-toe by self-play. It needs the pettingzoo extra.
defaults:
  - override /algo: dqn
  - override /env: pettingzoo
  - override /opponents: self

steps: 200_000
env:
  id: classic/tictactoe-v3
  num_envs: 32
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.95
  update_every: 32
  gradient_steps: 2
  epsilon_final: 0.2
batch:
  size: 256
network:
  hidden: [128, 128]
eval:
  episodes: 200
