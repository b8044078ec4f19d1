# Weights & Biases.
name: wandb
project: rlx  # W&B's project
entity: null  # a user or team; null: your default
tags: []  # of 1 to 64 characters each
group: null  # null: one for each setting, across its seeds
run_name: null  # null: what sets the run apart in its sweep, and its seed
mode: auto  # auto: online if you are logged in; or offline
finish_seconds: 30  # the longest wait for uploads at the end; the rest can be synced later
