# Slurm, through submitit. It needs the submitit extra. `--cfg hydra` shows the other keys.
defaults:
  - submitit_slurm

partition: null
cpus_per_task: 2
gpus_per_node: null
mem_gb: 8
timeout_min: 240
signal_delay_s: 120  # the time for a checkpoint before the limit
max_num_timeout: 100  # a job that meets the limit is requeued and resumes, up to so many times
