# The spec as the env or dataset states it.
name: infer
exclude: []  # observation leaves or branches that the policy does not see, such as [goal.text]
action_mask: null  # where the legal actions are: info.PATH, observation.KEY or action_masks
privileged: []  # leaves or branches that critics see, and the policy does not
