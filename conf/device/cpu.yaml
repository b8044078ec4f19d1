# The CPU.
name: cpu
threads: auto  # auto: one, or up to 8 cores for images and large networks
compile: auto  # true, false, or quick, which is ready in seconds; auto: by the run's size and length
precision: auto  # float32, or bfloat16 within updates; auto is float32
fastpath: true  # rlx's own speed tricks; false leaves all the work to plain torch
processes: 1  # that share the run's envs and batches, each with a GPU or a share of the cores
timeout: 600  # seconds for which a process may keep the others waiting
