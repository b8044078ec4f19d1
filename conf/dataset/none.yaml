# No dataset: the run collects its own steps.
name: none
