# `algo` comes last so that it can bring a fitting buffer and env; `env` likewise a wrapper.
defaults:
  - _self_
  - logger: wandb
  - device: auto
  - opponents: none
  - continual: none
  - tasks: none
  - optimizer: adam
  - augment: none
  - network: auto
  - normalization: none
  - batch: transitions
  - buffer: rollout
  - dataset: none
  - spec: infer
  - wrapper: none
  - env: gym
  - algo: ppo
  - override hydra/job_logging: none

label: null  # this setting's name in reports and W&B
seed: 0
steps: 100_000  # environment steps online, updates offline
debug: false  # eager updates, one process, and the batch behind a non-finite loss is kept
init_from: null  # a run whose policy and statistics to start from
init_checkpoint: last  # of that run: last, best or a step
init_parts: policy  # all: its critics, targets and temperature too, where they fit
init_warmup: policy  # warm-up acts with the loaded policy; random: as if there were none
teacher: null  # for algo=dagger: a run whose last policy labels the steps
imports: []  # your modules, imported in every process
jobs_per_gpu: null  # in a sweep, more of them wait; null: no limit. Either way jobs are spread out
addons: {}  # as addons=[rnd,constraint], in the order that they run; their keys are addons.NAME.KEY
variants: {}  # names to changes of the env: id, kwargs, set and wrappers
secrets: {}  # rlx lists here the environment variables whose text it keeps out of all files

agents:  # for env=pettingzoo
  share: auto  # one policy for all, for each role, or none shared; auto: the first that the spaces allow
  label: false  # a shared policy also sees which of its agents it is
  critic: own  # central: critics also see the env's state(), or else all observations
  game: auto  # score wins against fixed opponents; auto: with opponents, or if the returns cancel out

eval:
  every: null  # in steps; the final policy is always scored
  episodes: 10  # 0 turns evaluation off
  num_envs: 1  # episodes that are played side by side, which is faster for a large policy
  max_steps: 30_000  # an episode that is still going is cut off here
  epsilon: 0.0  # the chance of a random action, which frees a greedy policy that is stuck
  stochastic: false  # act by seeded samples, not by the likeliest action
  video: false  # film the first episode of the final evaluation
  info_keys: []  # entries of info to average over episodes, such as [success, terms.speed:sum]
  variants: []  # names from `variants` that are scored too
  offline: false  # estimate the discounted return from the dataset too, as eval/value
  offline_steps: 10_000  # the updates of that fitted Q evaluation
  offline_gamma: null  # its discount; null: algo.gamma, or else 0.99

checkpoint:
  every: null  # in steps; there is always one at the end, and on SIGINT or SIGTERM
  minutes: 10  # the longest time between two
  keep: 2
  best_by: null  # the metric whose best policy is kept; null: eval/return_mean
  best_is: null  # highest or lowest; null: as rlx knows for returns, success and losses

stop:
  metric: eval/return_mean  # what above, below and patience go by; any logged metric
  above: null  # the run ends once the metric is at least this
  below: null  # or at most this
  patience: null  # or after so many of its values in a row that are no better than the best
  best_is: null  # for patience: highest or lowest; null: as rlx knows for returns, success and losses
  minutes: null  # or after so much training, over all resumes

# What an algorithm's file suggests for other groups. Their own keys win over these.
suggested:
  batch_size: 256
  hidden: [256, 256]
  activation: relu
  layer_norm: false
  clip_rewards: false
  betas: [0.9, 0.999]

hydra:
  run:
    dir: outputs/${rlx.unique:}
  sweep:
    dir: outputs/${rlx.unique:}
    subdir: ${hydra.job.num}
  # A run's folder has its own record and log, and nothing may be written there before its check.
  output_subdir: null
  hydra_logging:
    handlers:
      console:
        stream: ext://sys.stderr
