"""An env that notes the GPUs which its job sees, and waits while there is a file `hold_NAME`.

A job whose network is wide enough for a GPU records `device=cuda` if it sees one, though it
computes on the CPU. That patches rlx, so this is not to be imported in the tests' own process.
"""

import os
import time
from pathlib import Path

import gymnasium as gym

from rlx.device import GPU_FROM_WORK, Device

from toy_envs import Walk

settle, chosen = Device.settle, Device.chosen.fget


def _settle(self, **sizes):
    settle(self, **sizes)
    on_gpu = sizes["work"] >= GPU_FROM_WORK and os.getenv("CUDA_VISIBLE_DEVICES")
    self.pretended = {"name": "cuda"} if on_gpu else {}


Device.settle = _settle
Device.chosen = property(lambda self: chosen(self) | self.pretended)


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
