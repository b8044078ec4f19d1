# A PettingZoo env, with several agents. It needs the pettingzoo extra.
name: pettingzoo
id: mpe2.simple_spread_v4  # a name such as classic/tictactoe-v3, a module, or module:function
interface: auto  # parallel or aec, where the id offers both; auto: parallel
kwargs: {}  # for the function that makes it
set: {}  # attributes of the unwrapped env: a value, a draw such as {uniform: [a, b]}, or a schedule
num_envs: 1  # training envs
vector: sync  # async steps them in worker processes
workers: auto  # async: the processes that share the envs; auto: one for each core
timeout: 60  # async: the seconds after which an env counts as hung; null: never
layout_seed: auto  # for what the env draws as it is made: a number, null, or the run's `seed`; auto: that of init_from, else `seed`
info_keys: []  # entries of each agent's info for batch.info and train/KEY
