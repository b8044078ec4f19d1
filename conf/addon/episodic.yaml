# A bonus for observations that the present episode has seldom shown. For PPO and PQN.
name: episodic
weight: 0.005  # the bonus for a first visit
power: null  # the Nth visit gets weight / N ** power; null: only the first gets any
resolution: 0.1  # real numbers are rounded to multiples of this before they are counted
