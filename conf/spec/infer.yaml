# The spec as the env or dataset states it.
name: infer
exclude: []  # observation leaves or branches that the policy does not see, such as [goal.text]
