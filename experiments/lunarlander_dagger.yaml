# DAgger on LunarLander, for a student that sees no velocities. It needs the box2d extra.
# Add teacher=RUN, a run of lunarlander_qrdqn or lunarlander_ppo.
defaults:
  - override /normalization: running
  - override /algo: dagger

steps: 10_000
env:
  id: LunarLander-v3
wrapper:
  stack: 4
  apply:
    partial: {_target_: rlx.envs.PartialState, indices: [0, 1, 4, 6, 7]}
spec:
  exclude: [state]
algo:
  lr_final: 0.0
normalization:
  rewards: false
batch:
  size: 128
network:
  hidden: [128, 128]
eval:
  episodes: 50
  num_envs: 25
