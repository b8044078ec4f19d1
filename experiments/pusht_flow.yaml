# A flow policy on people's demonstrations of PushT. It needs the pusht and zarr extras.
# Without the dataset, it says how to import it. The score is eval.info.reward.
defaults:
  - override /dataset: minari
  - override /algo: flow
  - override /env: gym

steps: 40_000
env:
  id: gym_pusht/PushT-v0
dataset:
  id: rlx/pusht/human-v0
wrapper:
  stack: 2
  apply:
    angle: {_target_: rlx.envs.SineCosine, angles: [4]}
algo:
  validation: 0
  relative_to: observation
  relative_indices: [0, 1]  # the pusher's place
network:
  hidden: []
eval:
  episodes: 100
  num_envs: 50
  info_keys: ["reward:max", is_success]
