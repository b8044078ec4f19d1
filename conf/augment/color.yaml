# Each image gets a random brightness, contrast and saturation.
name: color
brightness: 0.3  # its factor lies up to so far from 1
contrast: 0.3  # likewise
saturation: 0.3  # likewise
