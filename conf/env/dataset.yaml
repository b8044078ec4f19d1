# The env that the dataset names, with the arguments that it was recorded with.
name: dataset
id: auto  # null: none
kwargs: {}  # on top of the recorded ones
num_envs: 1  # training envs
vector: sync  # async gives each env a process
layout_seed: auto  # as for env=gym; auto: as `rlx collect` recorded it, or else the run's `seed`
pooled_frames: auto  # Atari: rlx's own frame skip with max-pooling, if the recording had it
noop_max: 30  # Atari: a game starts with up to so many idle frames, so that games differ
fire_reset: false  # Atari: presses FIRE at the start and after a lost life, as Breakout needs
clip_rewards: ${oc.select:suggested.clip_rewards,false}  # in training, only a reward's sign counts
