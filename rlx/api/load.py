"""Opening a saved run's policy and env."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym

from rlx.config.instantiate import instantiated
from rlx.config.stored import stored_config
from rlx.config.validate import check_values
from rlx.envs.maker import EnvMaker
from rlx.envs.wrappers import Wrappers
from rlx.errors import ConfigError, DataError
from rlx.evaluation.agent import Agent
from rlx.reproducibility.streams import stream
from rlx.run.algorithm import build_algorithm
from rlx.run.parts import PolicyParts
from rlx.store import tensor_files
from rlx.store.checkpoints import Checkpoints, spec_of
from rlx.store.folder import RunFolder

Which = Literal["last", "best"]
POLICY_GROUPS = [field.name for field in dataclasses.fields(PolicyParts)]


def load_policy(
    run: str | Path, checkpoint: Which = "last", deterministic: bool = True, trust: bool = False
) -> Agent:
    """The run's policy, to be called with one observation as `load_env`'s env gives it."""
    folder = RunFolder(run)
    return saved_agent(folder, stored_config(folder, trust), checkpoint, deterministic)[0]


def load_env(run: str | Path, trust: bool = False, render: bool = False) -> gym.Env[Any, Any]:
    """A new env as evaluation has it: wrapped and stacked, with whole games and raw rewards."""
    return evaluation_env(stored_config(RunFolder(run), trust), render)


def saved_agent(
    folder: RunFolder, config: dict[str, Any], which: Which, deterministic: bool
) -> tuple[Agent, int]:
    state = _saved(folder, which)
    config = check_values(config, groups=POLICY_GROUPS)
    parts = instantiated(PolicyParts, config, POLICY_GROUPS)
    spec = spec_of(state)
    sizes = {
        "num_envs": config["env"].get("num_envs", 1),
        "batch_size": config["batch"].get("size", 1),
    }
    policy = build_algorithm(
        parts, spec, config["algo"]["name"], seed=config["seed"], **sizes
    ).policy
    try:
        policy.load_state_dict(state["policy"])
    except RuntimeError as error:
        raise DataError(f"The checkpoint does not fit {folder.config}: {error}") from None
    rng = None if deterministic else stream(config["seed"], "loaded policy")
    return Agent(policy, spec, parts.wrapper.stack, rng), state["step"]


def _saved(folder: RunFolder, which: Which) -> dict[str, Any]:
    checkpoints = Checkpoints(folder.checkpoints)
    if which == "best":
        if not checkpoints.best.exists():
            raise DataError(f"{folder.path} has no best policy, since it was never evaluated.")
        return tensor_files.load(checkpoints.best)
    if which != "last":
        raise ConfigError(f"checkpoint={which!r} must be 'last' or 'best'.")
    if (state := checkpoints.newest()) is None:
        raise DataError(f"{folder.path} has no checkpoint that can be read.")
    return state


def evaluation_env(config: dict[str, Any], render: bool) -> gym.Env[Any, Any]:
    maker, wrappers = env_parts(config)
    return wrappers.stacked(wrappers.wrap(maker(render)))


def env_parts(config: dict[str, Any]) -> tuple[EnvMaker, Wrappers]:
    groups = ["env", "wrapper"]
    parts = instantiated(dict, check_values(config, groups=groups), groups)
    if (maker := parts["env"].maker()) is None:
        raise ConfigError("The run has no env. On the command line, add env=gym env.id=...")
    return maker, parts["wrapper"]
