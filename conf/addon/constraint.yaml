# A Lagrange multiplier that holds an episode's cost under a limit.
name: constraint
cost: cost  # the entry of the env's info that gives each step's cost
limit: ???  # the most that an episode may cost, on average
summary: sum  # an episode's cost is the sum of its steps' costs, or their mean
lr: 0.01  # how far the multiplier moves for each episode that costs twice the limit
gain: 0.25  # how much such episodes raise it while they last, which damps its swings
