# PQN on an Atari game, with the numbers of Gallici et al. (2024). A full run needs a GPU.
defaults:
  - override /algo: pqn
  - override /env: atari

steps: 50_000_000
env:
  num_envs: 128
  vector: async
  fire_reset: true
algo:
  lr: 2.5e-4
  lr_final: null
  epsilon_final: 0.001
  epsilon_steps: ${rlx.share:0.1,${steps}}
batch:
  size: 128
network:
  hidden: []
eval:
  every: 2_000_000
