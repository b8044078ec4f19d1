# QR-DQN on LunarLander, which needs the box2d extra.
defaults:
  - override /algo: qrdqn
  - override /batch: nstep

steps: 300_000
env:
  id: LunarLander-v3
  num_envs: 8
algo:
  lr: 1.5e-3
  lr_final: 0.0
  gamma: 0.995
  update_every: 64
  gradient_steps: 32
  target_every: 32
  epsilon_final: 0.05
  dueling: true
batch:
  size: 128
network:
  hidden: [128, 128]
eval:
  episodes: 100
  num_envs: 10
