# @package _global_
# Behaviour cloning of a dataset, for discrete and continuous actions.
defaults:
  - override /buffer: memmap
  - override /env: dataset

algo:
  name: "my_bc"
  _module_: "my_bc"  # is imported when this option is chosen
  lr: 1e-3  # Adam's learning rate
  lr_final: null  # where the learning rate ends after schedule_steps; null keeps it constant
  schedule_steps: ${steps}  # the length of the schedules; a resume keeps it
  max_grad_norm: null  # the gradient is scaled down to this norm; null: never
  validation: 0.1  # the share of episodes held out; above 0 it is at least one
  shift: [0, 0]  # moves each batch's images at random, by up to so many rows and columns
