# Weights & Biases.
name: wandb
project: rlx
entity: null
tags: []
mode: auto  # auto: online if you are logged in; or offline
