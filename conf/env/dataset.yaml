# The env that the dataset names, with the arguments that it was recorded with.
name: dataset
id: auto  # null: none
kwargs: {}  # on top of the recorded ones
set: {}  # attributes of the unwrapped env, on top of the recorded ones; as for env=gym
num_envs: 1  # training envs
vector: sync  # async steps them in worker processes
workers: auto  # async: the processes that share the envs; auto: one for each core
timeout: 60  # async: the seconds after which an env counts as hung; null: never
layout_seed: auto  # as for env=gym
pooled_frames: auto  # Atari: rlx's own frame skip with max-pooling, if the recording had it
noop_max: 30  # Atari: a game starts with up to so many idle frames, so that games differ
noop_unit: step  # Atari: step idles for whole steps, and frame for any number of frames
fire_reset: auto  # Atari: presses FIRE at the start and after a lost life; auto: if the recording did
clip_rewards: ${oc.select:suggested.clip_rewards,false}  # in training, only a reward's sign counts
info_keys: []  # entries of info for batch.info and train/KEY, such as [success, terms.speed:sum]
action_repeat: auto  # as for env=gym; auto: as the recording had it
pixels: auto  # likewise
keep_state: auto  # likewise
