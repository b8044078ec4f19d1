"""An env that notes the GPUs which its job sees, and waits while there is a file `hold_NAME`.

A job whose network is wide enough for a GPU records `device=cuda` if it sees one, though it
computes on the CPU. That patches rlx, so this is not to be imported in the tests' own process.
"""

import os
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym

from rlx.device import GPU_FROM_WORK, Device
from rlx.run import plan

from toy_envs import Walk

settled, as_recorded, chosen = Device.settled, plan.settled_config, {}


def pretending(self, **sizes):
    device = settled(self, **sizes)
    on_gpu = sizes["work"] >= GPU_FROM_WORK and os.getenv("CUDA_VISIBLE_DEVICES")
    chosen["name"] = "cuda" if on_gpu else device.name
    will_train = any(frame.name == "make_plan" for frame in traceback.extract_stack())
    return device if will_train else SimpleNamespace(**chosen)


def recording(*arguments):
    config = as_recorded(*arguments)
    return config | {"device": config["device"] | chosen}


Device.settled, plan.settled_config = pretending, recording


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
