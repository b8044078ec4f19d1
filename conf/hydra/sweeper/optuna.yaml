# Tuning with Optuna. It needs the optuna extra.
_target_: rlx.sweep.tuning.study.Study
params: {}  # keys and where to search, as in algo.lr: tag(log, interval(1e-5, 1e-2))
metric: eval/return_mean  # a run's score is its last value of this
direction: null  # maximize or minimize; null: known for rlx's returns, scores, accuracies and losses
n_trials: 20
n_jobs: 1  # trials that the launcher gets at a time, with all their seeds
seeds: 3  # for each trial, counting from `seed`; its score is their mean
final_seeds: 5  # the next ones, on which the winner is scored again
sampler: tpe  # or random
pruner: none  # median or hyperband stops bad trials at an evaluation; it needs eval.every
