"""How a gradient step is taken: the learner, its optimiser, and compiling them."""
