# An Apple GPU.
name: mps
threads: auto  # auto: one, or up to 8 cores for images and large networks
compile: auto  # auto: from 10,000 gradient steps on, except on MPS
precision: auto  # float32, or bfloat16 within updates; auto is float32
fastpath: true  # rlx's own speed tricks; false leaves all the work to plain torch
processes: 1  # that share the run's envs and batches, each with a GPU or a share of the cores
timeout: 600  # seconds for which a process may keep the others waiting
