# DQN on an Atari game. It has RL Baselines3 Zoo's numbers, but double targets and sticky actions.
defaults:
  - override /algo: dqn
  - override /env: atari

steps: 10_000_000
algo:
  lr: 1e-4
  warmup_steps: 100_000
  update_every: 4
  gradient_steps: 1
  target_every: 250
  epsilon_final: 0.01
  epsilon_steps: ${rlx.share:0.1,${steps}}
buffer:
  capacity: 100_000
batch:
  size: 32
network:
  hidden: []
eval:
  every: 500_000
