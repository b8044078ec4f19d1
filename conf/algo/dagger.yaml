# @package _global_
# A student that clones what another run would do in the states that it reaches. Add teacher=RUN.
defaults:
  - override /buffer: replay

algo:
  name: dagger
  lr: 1e-3  # Adam's learning rate
  lr_final: null  # where the learning rate ends after schedule_steps; null keeps it constant
  schedule_steps: ${steps}  # the length of the schedules; a resume keeps it
  max_grad_norm: null  # the gradient is scaled down to this norm; null: never
  warmup_steps: 1000  # no updates until then, and the teacher acts
  update_every: 1  # environment steps
  gradient_steps: 1  # at each update
  beta: 0.0  # after the warm-up, the chance that the teacher's action is taken; at 1 this is plain cloning
