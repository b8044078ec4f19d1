# Only the wrappers in `apply`.
name: none
apply: {}  # names to {_target_: a Gymnasium wrapper, its arguments}, in order; null removes one
stack: 1  # frames that the policy sees; above 1 they get a new first axis
key_order: auto  # the order of Dict leaves that wrappers get; auto: a dataset follows its env
