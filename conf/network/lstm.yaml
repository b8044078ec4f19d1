# As auto, followed by an LSTM. For PPO, and for BC with batch=slices or batch=episodes.
name: lstm
hidden: ${suggested.hidden}  # the MLP's widths, after the leaves are joined
activation: ${suggested.activation}  # relu, tanh, elu or silu
channels: [32, 64, 64]  # of an image's three convolutions
image_features: 512  # the width that an image ends up as
memory: 128  # the LSTM's width
layer_norm: ${oc.select:suggested.layer_norm,false}  # before each activation
grid_channels: auto  # of a small grid's 3x3 convolutions; [] flattens it; auto: [16], or as init_from has it
hidden_after: []  # the widths of an MLP after the memory, which helps in continuous control
