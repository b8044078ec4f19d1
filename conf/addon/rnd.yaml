# A bonus for states that the run has seldom seen, by random network distillation.
name: rnd
weight: 1.0  # of the bonus, whose discounted sum has a spread of about 1
lr: 1e-4  # of the predictor; a higher one makes states familiar sooner
hidden: [64, 64]  # the widths of the predictor, and of its random target
