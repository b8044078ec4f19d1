# Variants side by side: each episode goes to the task that is furthest behind its share of steps.
name: mixture
order: ???  # names from `variants`, which may repeat
steps: null  # a list of the tasks' shares; null: equal ones
label: false  # the observation gains `task`, the variant's number
turn_steps: auto  # after so many steps in a row, an episode waits for a task that is further behind; auto: a tenth of a task's steps in one env; null: never
