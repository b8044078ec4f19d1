# Any Gymnasium env.
name: gym
id: CartPole-v1  # module:Name-v0 imports the module first
kwargs: {}  # for gymnasium.make
set: {}  # attributes of the unwrapped env: a value, a draw such as {uniform: [a, b]}, or a schedule
action_repeat: 1  # each action is taken so many times, and the rewards are summed
pixels: null  # a side in pixels, such as 84: the rendered frame is then the observation
keep_state: false  # with pixels: the frame is the leaf `pixels`, beside the env's own observation as `state`
num_envs: 1  # training envs
vector: sync  # async steps them in worker processes; native takes the env's own batched form
workers: auto  # async: the processes that share the envs; auto: one for each core
timeout: 60  # async: the seconds after which an env counts as hung; null: never
layout_seed: auto  # for what the env draws as it is made: a number, null, or the run's `seed`; auto: that of init_from or the dataset, else `seed`
info_keys: []  # entries of info for batch.info and train/KEY, such as [success, terms.speed:sum]
