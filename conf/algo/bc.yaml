# @package _global_
# Behaviour cloning of a dataset, for discrete and continuous actions.
defaults:
  - override /buffer: memmap
  - override /env: dataset

algo:
  name: bc
  lr: 1e-3  # Adam's learning rate
  lr_final: null  # where the learning rate ends after schedule_steps; null keeps it constant
  schedule_steps: ${steps}  # the length of the schedules; a resume keeps it
  max_grad_norm: null  # the gradient is scaled down to this norm; null: never
  validation: 0.1  # the share of episodes held out; above 0 it is at least one
  shift: [0, 0]  # moves each batch's images at random, by up to so many rows and columns
  chunk: 1  # how many actions it predicts at once
  execute: null  # how many of them it plays before it predicts again; null: all
  relative_to: null  # a leaf that actions are learnt relative to, such as state; for a plain Box, observation
  relative_indices: null  # for each element of the action, its place in that leaf, or null to keep it absolute
