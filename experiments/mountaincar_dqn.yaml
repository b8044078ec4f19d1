# DQN on MountainCar.
defaults:
  - override /algo: dqn
  - override /batch: nstep

steps: 120_000
env:
  id: MountainCar-v0
algo:
  lr: 4e-3
  lr_final: 0.0
  gamma: 0.98
  update_every: 16
  gradient_steps: 8
  target_every: 300
  epsilon_final: 0.07
  epsilon_steps: ${rlx.share:0.2,${steps}}
buffer:
  capacity: 10_000
batch:
  size: 128
network:
  hidden: [128, 128]
eval:
  episodes: 100
