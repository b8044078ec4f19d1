# A Minari dataset that a built-in player records here, once.
name: demo
id: rlx/pong/scripted-v0
