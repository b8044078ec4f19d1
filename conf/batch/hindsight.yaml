# Steps whose goal is replaced by one that their episode achieved (HER). For online algorithms with replay.
name: hindsight
size: ${suggested.batch_size}  # how many in a batch
strategy: future  # the goal is achieved later on (future), at the end (final) or at any step (episode)
share: 0.8  # of the batch that gets a new goal
