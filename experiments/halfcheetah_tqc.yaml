# TQC on HalfCheetah, with the settings of halfcheetah_sac. It needs the mujoco extra.
defaults:
  - halfcheetah_sac
  - override /algo: tqc

algo:
  dropped: 0  # as the paper has it for this env
