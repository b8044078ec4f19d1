# GAIL on Pendulum: SAC learns from ten scripted episodes, and never sees the env's reward.
defaults:
  - pendulum_sac
  - override /dataset: demo

addons: [gail]
dataset:
  id: rlx/pendulum/scripted-v0
