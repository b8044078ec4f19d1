# A random part of each image is stretched to its whole size.
name: crop
smallest: 0.85  # the part's sides are from this share of the image's to all of them
