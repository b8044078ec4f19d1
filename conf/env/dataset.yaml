# The env that the dataset names, with the arguments that it was recorded with.
name: dataset
id: auto  # null: none
kwargs: {}  # on top of the recorded ones
num_envs: 1  # training envs
vector: sync  # async gives each env a process
pooled_frames: auto  # Atari: rlx's own frame skip with max-pooling, if the recording had it
noop_max: 30  # Atari: a game starts with up to so many idle frames, so that games differ
