# Level-based foraging: two players must lift each food together. Their returns add up to 1 at most.
# It needs the pettingzoo extra, and `pip install lbforaging`.
defaults:
  - override /algo: ppo
  - override /env: pettingzoo
  - override /normalization: running

steps: 500_000
env:
  id: lbforaging:Foraging-8x8-2p-2f-coop-v3
  num_envs: 32
algo:
  lr: 1e-3
  lr_final: 0.0
  gamma: 0.97
  gae_lambda: 0.9
  rollout_steps: 50
  epochs: 4
  entropy_weight: 0.01
batch:
  size: 400
network:
  hidden: [128, 128]
  activation: relu
eval:
  episodes: 200
  stochastic: true  # two greedy players can block each other for a whole episode
