# DQN on Acrobot.
defaults:
  - override /algo: dqn
  - override /batch: nstep

steps: 100_000
env:
  id: Acrobot-v1
algo:
  lr: 6.3e-4
  lr_final: 0.0
  gamma: 0.99
  update_every: 4
  gradient_steps: 1
  target_every: 100
  epsilon_final: 0.1
  epsilon_steps: ${rlx.share:0.12,${steps}}
buffer:
  capacity: 50_000
batch:
  size: 128
network:
  hidden: [128, 128]
eval:
  episodes: 100
