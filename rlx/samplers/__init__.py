"""The `batch` group: ways to draw batches from a buffer."""
