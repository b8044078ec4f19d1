# DAgger on HalfCheetah, for a student that sees no velocities. It needs the mujoco extra.
# Add teacher=RUN, a run of halfcheetah_sac or halfcheetah_tqc.
defaults:
  - override /normalization: running
  - override /algo: dagger

steps: 10_000
env:
  id: HalfCheetah-v5
wrapper:
  stack: 2
  apply:
    partial: {_target_: rlx.envs.PartialState, indices: [0, 1, 2, 3, 4, 5, 6, 7]}
spec:
  exclude: [state]
algo:
  lr_final: 0.0
normalization:
  rewards: false
eval:
  num_envs: 10
