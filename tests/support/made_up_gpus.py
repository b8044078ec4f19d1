"""An env that notes the GPUs which its job sees, and waits while there is a file `hold_NAME`.

A job whose network is wide enough for a GPU records `device=cuda` if it sees one, though it
computes on the CPU. That patches rlx, so this is not to be imported in the tests' own process.
"""

import os
import time
from pathlib import Path

import gymnasium as gym

from rlx.device import GPU_FROM_WORK, Device
from rlx.run import plan

from toy_envs import Walk

settled, as_recorded, wants_gpu = Device.settled, plan._settled, []


def noting_the_work(self, **sizes):
    wants_gpu[:] = [sizes["work"] >= GPU_FROM_WORK]
    return settled(self, **sizes)


def recording_the_gpu(*arguments):
    config = as_recorded(*arguments)
    if any(wants_gpu) and os.getenv("CUDA_VISIBLE_DEVICES"):
        config["device"]["name"] = "cuda"
    return config


Device.settled, plan._settled = noting_the_work, recording_the_gpu


class Noting(Walk):
    def __init__(self, name):
        super().__init__()
        self.name = name

    def step(self, action):
        Path(f"gpus_{self.name}").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "unset"))
        while Path(f"hold_{self.name}").exists():
            time.sleep(0.05)
        return super().step(action)


gym.register("Noting-v0", Noting, max_episode_steps=5)
