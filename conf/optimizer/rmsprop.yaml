# RMSprop, as torch.optim has it. The learning rate is algo.lr.
name: rmsprop
alpha: 0.99  # how slowly the mean of the squared gradient changes
eps: null  # added to the denominator; null: the algorithm's own, 1e-5 for PPO and else 1e-8
momentum: 0.0  # the share of the last move that carries on
centered: false  # divides by the gradient's standard deviation, not its root mean square
weight_decay: 0.0  # an L2 penalty, added to the clipped gradient
