# A Minari dataset that a built-in scripted policy records here, once.
name: demo
id: rlx/pong/scripted-v1  # or rlx/pong/scripted-v0, rlx/pendulum/mixed-v0, rlx/pendulum/scripted-v0, rlx/obstacle/scripted-v0 or rlx/cartpole/scripted-v0
min_return: null  # keeps the episodes with at least this return
best_fraction: null  # of those, keeps this share with the highest returns
episodes: null  # of those, keeps the first so many
