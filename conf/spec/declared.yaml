# A spec that env and dataset must match, after `wrapper` and before frame stacking.
name: declared
observation: {}  # such as {type: bounded, low: -1, high: 1, shape: [3]}
action: {}  # such as {type: categorical, n: 2}
exclude: []  # observation leaves or branches that the policy does not see, such as [goal.text]
action_mask: null  # where the legal actions are: info.PATH, observation.KEY or action_masks
privileged: []  # leaves or branches that critics see, and the policy does not
