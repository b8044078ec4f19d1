"""A process in which `device=cuda` is the stand-in, and which runs the commands that it is sent."""

import io
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import torch

from rlx.cli import main

import stand_in_device


class Outcome(NamedTuple):
    status: int
    said: str
    traffic: stand_in_device.Traffic


class Machine(ProcessPoolExecutor):
    def __init__(self):
        super().__init__(1, multiprocessing.get_context("spawn"), initializer=_start)

    def _call(self, function, *arguments):
        return self.submit(function, *arguments).result(timeout=300)

    def rlx(self, *arguments, free_memory=2**33):
        """The command line, in the caller's folder."""
        return self._call(_command, list(map(str, arguments)), Path.cwd(), free_memory)

    def evaluate(self, code):
        """Evaluates an expression of the tensors `host` and `device`, and gives its waits."""
        return self._call(_evaluate, code)


def _start():
    torch.set_num_threads(1)
    stand_in_device.install()


def _command(arguments, folder, free_memory):
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    stand_in_device.Cuda.free_memory = free_memory
    stand_in_device.traffic = traffic = stand_in_device.Traffic()
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        try:
            status = main(arguments)
        except Exception:
            status = 1
            traceback.print_exc()
    sys.path.remove(str(folder))
    return Outcome(status, said.getvalue(), traffic)


def _evaluate(code):
    host = torch.arange(4)
    names = {"torch": torch, "host": host, "device": host.to(stand_in_device.NAME)}
    stand_in_device.traffic = traffic = stand_in_device.Traffic()
    eval(code, names)
    return traffic.waits.total()
