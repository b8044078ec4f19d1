# Any Gymnasium env.
name: gym
id: CartPole-v1  # module:Name-v0 imports the module first
kwargs: {}  # for gymnasium.make
num_envs: 1  # training envs
vector: sync  # async gives each env a process
