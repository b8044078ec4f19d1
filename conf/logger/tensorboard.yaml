# TensorBoard's event files, in the run's folder. It needs the tensorboard extra.
name: tensorboard
