# RGB frames as small grey squares, then the wrappers in `apply`.
name: atari
size: 84  # a side's pixels
apply: {}  # names to {_target_: a Gymnasium wrapper, its arguments}, in order; null removes one
stack: 4  # frames that the policy sees
key_order: auto  # the order of Dict leaves that wrappers get; auto: a dataset follows its env
