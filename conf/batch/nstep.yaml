# Up to n steps as one, for n-step targets.
name: nstep
size: ${suggested.batch_size}
n: 3
gamma: ${oc.select:algo.gamma,0.99}
