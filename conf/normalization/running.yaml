# Statistics that follow online training.
name: running
observations: true  # Box leaves get zero mean and unit variance
images: false  # images get each pixel's mean taken off, and one scale for all
rewards: true  # divided by the spread of discounted returns
gamma: ${rlx.last:${oc.select:algo.gamma,0.99}}  # the discount, as the algorithm has it
clip: 10.0  # the most that a scaled value can be; null: no limit
