"""`device.compile=quick`: a small step as plain C++ loops, which take seconds to build.

Inductor's code is better fused, but it takes longer to build than a short run takes to train.
`tape.py` notes the operations of a step, `loops.py` writes them in C++, `building.py` calls the
compiler, and `program.py` runs the result. torch does every operation that has no loop here.
"""
