# Clones the earlier policies on observations that are kept from their tasks.
name: "my_cloning"
_module_: "my_cloning"  # is imported when this option is chosen
weight: 10.0  # of the mean KL divergence, or of half the squared error in Q-values or actions
keep: 2048  # observations from each task
batch_size: 128  # of these, in each gradient step
