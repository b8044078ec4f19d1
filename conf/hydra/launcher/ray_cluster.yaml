# A Ray cluster that is running. It needs the ray extra. hydra/launcher=ray starts one here.
defaults:
  - ray

ray:
  init:
    address: auto
  remote:
    num_cpus: 1  # for each job
    num_gpus: 0
