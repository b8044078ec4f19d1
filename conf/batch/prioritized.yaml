# Steps with large TD errors are drawn more often, and weigh less. For online algorithms with replay.
name: prioritized
size: ${suggested.batch_size}  # how many in a batch
alpha: 0.6  # how much the errors count; 0 draws uniformly
beta: 0.4  # how much of the bias the weights undo at first
beta_steps: ${steps}  # beta reaches 1 here; null keeps it constant
n: 1  # the most steps in one, as for batch=nstep
gamma: ${rlx.last:${oc.select:algo.gamma,0.99}}  # the discount, as the algorithm has it
