"""`device.compile=quick`: a small step as plain C++ loops, which take seconds to build.

Inductor's code is better fused, but it takes longer to build than a short run takes to train.
`tape.py` notes the operations of a step, and `operations.py` writes them in C++ with `loops.py`.
`building.py` calls the compiler, and `program.py` runs the result, leaving to torch every operation
that has no loop here.
"""
