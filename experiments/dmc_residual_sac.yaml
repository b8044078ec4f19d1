# SAC with residual networks on dm_control, after SimBa. It needs the dm-control extra.
# For another task, add such as env.id=shimmy:dm_control/cheetah-run-v0
defaults:
  - override /normalization: running
  - override /network: residual
  - override /batch: nstep
  - override /algo: sac

steps: 25_000  # 50,000 of the simulator's
env:
  id: shimmy:dm_control/walker-walk-v0
  action_repeat: 2
algo:
  lr: 1e-3
  tau: 0.01
  warmup_steps: 1000
  gradient_steps: 1
  critic_steps: 2
  temperature: 0.01
  entropy_per_action: -0.5
  actor_value: mean
optimizer:
  weight_decay: 0.01
normalization:
  rewards: false
batch:
  size: 128
network:
  hidden: [128]
eval:
  num_envs: 10
