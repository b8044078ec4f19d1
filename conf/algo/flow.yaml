# @package _global_
# Flow matching over chunks of a dataset's actions, for continuous actions.
defaults:
  - override /normalization: dataset
  - override /buffer: memmap
  - override /env: dataset

algo:
  name: flow
  lr: 1e-3  # Adam's learning rate
  lr_final: 0.0  # where the learning rate ends after schedule_steps; null keeps it constant
  schedule_steps: ${steps}  # the length of the schedules; a resume keeps it
  max_grad_norm: null  # the gradient is scaled down to this norm; null: never
  validation: 0.1  # the share of episodes held out; above 0 it is at least one
  chunk: 16  # how many actions it predicts at once
  execute: ${rlx.share:0.5,${algo.chunk}}  # how many of them it plays before it predicts again; null: all
  relative_to: null  # a leaf that actions are learnt relative to, such as state; for a plain Box, observation
  relative_indices: null  # for each element of the action, its place in that leaf, or null to keep it absolute
  width: 256  # of the residual MLP that follows the encoder
  blocks: 3  # of that MLP
  flow_steps: 10  # Euler steps from noise to a chunk
  noise: 1.0  # scales the noise that acting starts from; lower keeps nearer to the commonest behaviour
  tau: 0.001  # how far the averaged weights, which act, move at each update

suggested:
  batch_size: 128
  hidden: [256]
  activation: silu
