"""A CUDA graph that fails costs speed, and never the run. The graph here is simulated."""

import pytest
import torch
from torch import nn

from rlx.device import Device
from rlx.fastpath.backends import Backend, backends
from rlx.fastpath.tricks import Tricks
from rlx.learner import compiled
from rlx.learner.learner import Learner

from helpers import needs_compiler


def failing_at(call, after_running=False):
    """A backend for torch.compile, whose work fails at that call."""

    def backend(graph, _):
        calls = []

        def run(*inputs):
            calls.append(None)
            if len(calls) != call:
                return graph(*inputs)
            if after_running:
                graph(*inputs)
            raise RuntimeError("operation not permitted when stream is capturing")

        return run

    return backend


def weights_after_four_steps(tricks, compile=True):
    weight = nn.Parameter(torch.tensor([1.0, -2.0]))
    learner = Learner("x", lambda x: ((weight - x).square().sum(), {}), [weight], 0.1)
    learner.prepare(Device("cpu", compile=compile), False, tricks=tricks)
    for step in range(4):
        learner(torch.full((2,), float(step)))
    return weight.tolist()


def simulate(monkeypatch, backend):
    ways = [Backend(("cuda_graph",), {"backend": backend}), Backend((), {"backend": "eager"})]
    monkeypatch.setattr(compiled, "backends", lambda *_: iter(ways))


@pytest.mark.parametrize(
    ("call", "used", "failed"),
    [(None, True, False), (1, False, True), (2, False, True), (4, True, True)],
)
def test_a_failed_capture_loses_no_step(call, used, failed, monkeypatch, capsys):
    simulate(monkeypatch, failing_at(call))
    assert weights_after_four_steps(tricks := Tricks()) == weights_after_four_steps(None, False)
    assert tricks.state_dict() == {"used": ["cuda_graph"] * used, "failed": ["cuda_graph"] * failed}
    said = capsys.readouterr().err
    assert (said.count("cuda_graph does not work"), "eagerly" in said) == (failed, False)


def test_a_step_that_has_run_is_not_taken_again(monkeypatch):
    simulate(monkeypatch, failing_at(2, after_running=True))
    with pytest.raises(RuntimeError, match="capturing"):
        weights_after_four_steps(Tricks())


@pytest.mark.slow
@needs_compiler
def test_a_graph_that_torch_skips_is_not_recorded_as_used(monkeypatch, capsys):
    """With the options for CUDA, torch skips the graph of a step on the CPU."""
    monkeypatch.setattr(compiled, "backends", lambda _, *rest: backends("cuda", *rest))
    weights = weights_after_four_steps(tricks := Tricks())
    assert weights == pytest.approx(weights_after_four_steps(None, False))
    assert tricks.state_dict() == {"used": [], "failed": ["cuda_graph"]}
    assert "eagerly" not in capsys.readouterr().err
