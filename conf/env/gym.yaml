# Any Gymnasium env.
name: gym
id: CartPole-v1  # module:Name-v0 imports the module first
kwargs: {}  # for gymnasium.make
num_envs: 1  # training envs
vector: sync  # async gives each env a process
layout_seed: seed  # for what the env draws as it is made: the run's `seed`, a number, or null for none
