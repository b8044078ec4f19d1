# Elastic weight consolidation: as l2, with each weight held as much as it mattered.
name: "my_ewc"
_module_: "my_ewc"  # is imported when this option is chosen
weight: 10.0  # lambda
samples: 256  # a task's observations from which the Fisher information is taken
