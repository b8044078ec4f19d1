# Stochastic gradient descent, as torch.optim has it. The learning rate is algo.lr.
name: sgd
momentum: 0.0  # the share of the last move that carries on
nesterov: false  # Nesterov's form of momentum
weight_decay: 0.0  # an L2 penalty, added to the clipped gradient
