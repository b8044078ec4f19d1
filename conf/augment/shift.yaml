# Each image is moved at random, with its edges repeated, as in DrQ.
name: shift
pixels: 4  # the farthest move, up or down and to either side
