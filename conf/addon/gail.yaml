# A reward that is learnt from a dataset's demonstrations, in place of the env's.
name: gail
lr: 1e-3  # of the discriminator
hidden: [64, 64]  # its widths
passes: 4  # it trains on so many times as many steps as are new, and on at least one batch
noise: 0.3  # the spread of what is added to its standardised inputs as it trains
