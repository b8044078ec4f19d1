# Rainbow on MinAtar's Breakout: quantiles, double and dueling values, n-step returns, priorities and noisy layers.
# It needs the minatar extra.
defaults:
  - minatar_dqn
  - override /batch: prioritized
  - override /algo: qrdqn

algo:
  double: true
  dueling: true
  noisy: 0.5
  epsilon: 0.0
  epsilon_final: 0.0
batch:
  n: 3
  alpha: 0.5
