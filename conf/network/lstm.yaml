# As auto, followed by an LSTM. For PPO, and for BC with batch=slices or batch=episodes.
name: lstm
hidden: ${suggested.hidden}  # the MLP's widths, after the leaves are joined
activation: ${suggested.activation}  # relu, tanh, elu or silu
channels: [32, 64, 64]  # of each of an image's convolutions, or of impala's stages
image_features: 512  # the width that an image ends up as
memory: 128  # the LSTM's width
layer_norm: ${oc.select:suggested.layer_norm,false}  # before each activation
grid_channels: auto  # of a small grid's 3x3 convolutions; [] flattens it; auto: [16], or as init_from has it
hidden_after: []  # the widths of an MLP after the memory, which helps in continuous control
image: nature  # an image's encoder: nature, impala, resnet18, pretrained, or one that you registered
model: null  # for pretrained: a model on Hugging Face, such as microsoft/resnet-18, or a folder
model_size: null  # the side in pixels that it gets images at; null: as it was trained
model_lr: null  # fine-tunes it at this rate; null keeps it frozen
model_revision: null  # its branch or commit; a run records the commit
model_hash: null  # a run records that of its weights, and refuses any others later
share_encoder: false  # actor and critics have the same encoders of images, which only the critics train
