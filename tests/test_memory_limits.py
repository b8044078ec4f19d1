"""A buffer that does not fit is refused with one message, whichever limit it meets."""

import resource
import subprocess
import sys

import pytest

from rlx.buffers import options
from rlx.util import memory

from helpers import ALGOS, SMALL

DQN = [*SMALL, *ALGOS["dqn"], "steps=30"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts arrays towards this limit")
def test_a_buffer_beyond_the_limit_on_data_is_one_message():
    def limited():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9, 3 * 10**9))

    command = [sys.executable, "-m", "rlx", *DQN, "buffer.capacity=4e8"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limited)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert "Lower buffer.capacity" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts arrays towards this limit")
@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_free_memory_is_what_a_limit_leaves(kind, monkeypatch):
    def limit(asked):
        return (2**20 if asked == kind else resource.RLIM_INFINITY), resource.RLIM_INFINITY

    monkeypatch.setattr(resource, "getrlimit", limit)
    assert memory.free_memory() == 0


def test_an_allocation_that_the_system_refuses_is_one_message(monkeypatch, cli):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(options, "RingBuffer", refuse)
    done = cli(*DQN)
    assert (done.status, "Lower buffer.capacity" in done.err) == (2, True)


def test_priorities_that_do_not_fit_beside_a_buffer_on_disk_are_one_message(monkeypatch, cli):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**6)
    done = cli(*DQN, "buffer=memmap", "buffer.capacity=2e5", "batch=prioritized")
    assert (done.status, "batch=prioritized needs" in done.err) == (2, True), done.err
