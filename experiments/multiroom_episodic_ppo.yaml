# PPO with an episodic bonus in six rooms of MiniGrid, where it never finds the goal alone.
# It needs the minigrid extra.
defaults:
  - doorkey_ppo
  - override /normalization: running

addons: [episodic]
steps: 300_000
env:
  id: minigrid:MiniGrid-MultiRoom-N4-S5-v0  # despite its name, it has six
  num_envs: 16
algo:
  lr_final: null
normalization:
  observations: false  # only the rewards, since the bonus is small
batch:
  size: 256
eval:
  num_envs: 20
  stochastic: true  # without memory, the likeliest action can go round in circles
