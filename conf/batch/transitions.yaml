# Single steps, drawn uniformly.
name: transitions
size: ${suggested.batch_size}  # how many in a batch
