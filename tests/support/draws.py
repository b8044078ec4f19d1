"""A library that `odd_envs` calls, so that their own source does not show what they draw from."""

import ctypes
import random

import numpy as np


def from_torch():
    import torch

    return torch.rand(()).item()


def from_module():
    return GENERATOR.uniform()


GENERATOR = np.random.default_rng()
SOURCES = {
    "python": random.random,
    "numpy": np.random.rand,
    "torch": from_torch,
    "fresh": lambda: np.random.default_rng().random(),
}


class Holder:
    def __init__(self):
        self.generator = np.random.default_rng()
        self.legacy, self.standard = np.random.RandomState(), random.Random()


def wait_in_c():
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
