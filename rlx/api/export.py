"""A policy as an ONNX file, from the env's own observations to its own actions."""

import json
import logging
import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rlx.api.load import saved_agent
from rlx.config.stored import stored_config
from rlx.errors import ConfigError, RunError, install_hint
from rlx.evaluation.agent import Agent
from rlx.reproducibility.streams import seeded_globals
from rlx.spec import tree
from rlx.spec.env_spec import narrowed, tensor_leaves
from rlx.store.checkpoints import Which
from rlx.store.folder import RunFolder
from rlx.util.files import atomic_file, require_writable, writing

TRACED_ROWS, CHECKED_ROWS, CHECKED_STEPS = 3, 16, 20
Names = tuple[list[str], list[str]]
"""Of the file's inputs, and of its outputs."""


class Deployed(nn.Module):
    """Takes each leaf, and then each tensor of the policy's carry."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.policy, self.outer = agent.module, tensor_leaves(agent.spec.action)
        self.carried = list(self.policy.initial_carry(1))
        self.inner = {
            p: leaf.dtype for p, leaf in tensor_leaves(narrowed(agent.spec.observation)).items()
        }
        # Bounds that float32 cannot hold exactly must be applied again after the cast.
        self.bounds = {
            path: (torch.tensor(leaf.lowest), torch.tensor(leaf.highest))
            for path, leaf in self.outer.items()
            if leaf.dtype == torch.float64
        }

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        leaves = {
            path: value.to(dtype)
            for (path, dtype), value in zip(self.inner.items(), inputs, strict=False)
        }
        observation = tree.nest(leaves, ())  # a batch size would be traced as a constant
        carry = dict(zip(self.carried, inputs[len(leaves) :], strict=True))
        chosen, carry = self.policy.step(observation, carry)
        action, outputs = self.policy.actions.decode(chosen), []
        for path, leaf in self.outer.items():
            value = (action[path] if path else action).to(leaf.dtype)
            outputs.append(value.clamp(*self.bounds[path]) if path in self.bounds else value)
        return *outputs, *(carry[name] for name in self.carried)


def export_run(
    run: str | Path, checkpoint: Which, trust: bool, out: Path, name: str | None = None
) -> Names:
    folder = RunFolder(run)
    agent, _ = saved_agent(folder, stored_config(folder, trust), checkpoint, True, name)
    return export(agent, out)


def export(agent: Agent, path: Path) -> Names:
    """The file is written only if it acts as the policy does."""
    if not all(find_spec(name) for name in ("onnxscript", "onnxruntime")):
        raise ConfigError(f"`rlx export` needs ONNX. {install_hint('onnx')}")
    if path.is_dir():
        raise ConfigError(f"--out {path} is a folder. Name a file, such as policy.onnx.")
    require_writable(path.parent, "Choose another --out.")
    module = Deployed(agent).eval()
    with seeded_globals(0, "export"), torch.no_grad():
        inputs = _examples(agent, TRACED_ROWS) | agent.module.initial_carry(TRACED_ROWS)
        outputs = _names("action", module.outer) + [f"next_{name}" for name in module.carried]
        content = _traced(module, inputs, outputs)
        _require_same_outputs(content, module, agent)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as file:
        file.write(content)
    return list(inputs), outputs


def _names(root: str, paths: Iterable[tree.Path]) -> list[str]:
    names: list[str] = []
    for path in paths:
        name = ".".join((root, *path))
        while name in names:  # a key may hold a dot itself
            name += "_"
        names.append(name)
    return names


def _examples(agent: Agent, rows: int) -> dict[str, Tensor]:
    inputs: dict[str, Tensor] = {}
    leaves = tensor_leaves(agent.spec.observation)
    for name, leaf in zip(_names("observation", leaves), leaves.values(), strict=True):
        # Within a modest range, since bounds of 1e38 often stand for none.
        values = leaf.rand([rows])
        inputs[name] = values.clamp(-100, 100) if values.is_floating_point() else values
    return inputs


def _traced(module: Deployed, inputs: dict[str, Tensor], outputs: list[str]) -> bytes:
    batch, log = torch.export.Dim("batch"), logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)  # it lists the operators of libraries that are not installed
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=(tuple({0: batch} for _ in inputs),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise RunError(f"ONNX cannot express this policy: {error.__cause__ or error}") from error
    finally:
        log.setLevel(level)
    assert program is not None
    for name, row in module.policy.initial_carry(1).items():
        program.model.metadata_props[f"initial_{name}"] = json.dumps(row[0].tolist())
    return bytes(program.model_proto.SerializeToString())


def _require_same_outputs(content: bytes, module: Deployed, agent: Agent) -> None:
    """For some steps in a row, so that all of a carry comes into use."""
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    if any(isinstance(each.shape[0], int) for each in session.get_inputs()):
        raise RunError(
            "The encoder fixes the number of rows, as len(x) does. Use x.shape[0] or x.flatten(1)."
        )
    carry = agent.module.initial_carry(CHECKED_ROWS)
    for _ in range(CHECKED_STEPS if carry else 1):
        inputs = _examples(agent, CHECKED_ROWS) | carry
        outputs = session.run(None, {name: value.numpy() for name, value in inputs.items()})
        expected = module(*inputs.values())
        for found, own in zip(outputs, expected, strict=True):
            scale = max(float(own.double().abs().max()), 1.0) if own.is_floating_point() else 0
            if not np.allclose(found, own.numpy(), rtol=0, atol=1e-3 * scale):
                raise RunError(
                    "The exported policy acts differently from the saved one, so it is not kept."
                )
        carry = dict(zip(carry, expected[len(module.outer) :], strict=True))
