# DQN on CartPole.
defaults:
  - override /algo: dqn
  - override /batch: nstep

steps: 50_000
env:
  id: CartPole-v1
algo:
  lr: 2.3e-3
  lr_final: 0.0
  gamma: 0.99
  update_every: 256
  gradient_steps: 128
  target_every: 128
  epsilon_final: 0.04
  epsilon_steps: ${rlx.share:0.16,${steps}}
buffer:
  capacity: 100_000
batch:
  size: 64
network:
  hidden: [128, 128]
eval:
  episodes: 100
