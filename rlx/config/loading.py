"""Opening a run: its policy, its env, or the run itself, to carry it on."""

import dataclasses
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym

from rlx import device
from rlx.config.building import plan_for
from rlx.config.checking import check_values
from rlx.config.instantiating import instantiated
from rlx.config.stored import RESUME_MAY_CHANGE, overridden, stored_config
from rlx.envs.making import EnvMaker
from rlx.envs.wrappers import Wrappers
from rlx.errors import ConfigError, DataError
from rlx.files import locked
from rlx.progress import notice
from rlx.reproducibility.streams import stream
from rlx.run import storage
from rlx.run.agent import Agent
from rlx.run.assembly import build_algorithm
from rlx.run.checkpoints import Checkpoints, spec_of
from rlx.run.collecting import Request, collect
from rlx.run.evaluation import evaluate
from rlx.run.exporting import export
from rlx.run.folder import RunFolder, unique_name
from rlx.run.metrics import read_rows
from rlx.run.parts import PolicyParts
from rlx.run.record import recorded_modules
from rlx.run.run import Run

Which = Literal["last", "best"]
EVAL_MAY_CHANGE = ("eval", "seed", "env")
COLLECT_MAY_CHANGE = ("seed", "env", "eval.max_steps")
POLICY_GROUPS = [field.name for field in dataclasses.fields(PolicyParts)]


def load_policy(
    run: str | Path, checkpoint: Which = "last", deterministic: bool = True, trust: bool = False
) -> Agent:
    """The run's policy, to be called with one observation as `load_env`'s env gives it."""
    folder = RunFolder(run)
    return _agent(folder, stored_config(folder, trust), checkpoint, deterministic)[0]


def load_env(run: str | Path, trust: bool = False, render: bool = False) -> gym.Env[Any, Any]:
    """A new env as evaluation has it: wrapped and stacked, with whole games and raw rewards."""
    return _env(stored_config(RunFolder(run), trust), render)


def evaluate_run(
    run: str | Path, overrides: Sequence[str], checkpoint: Which, trust: bool
) -> tuple[dict[str, Any], Path | None]:
    """The `eval` object of a saved policy, and the video if one was asked for."""
    folder = RunFolder(run)
    config = stored_config(folder, trust)
    # A run may have trained without evaluation, and its own video is there already.
    config["eval"] |= {"video": False, "episodes": config["eval"]["episodes"] or 10}
    config = check_values(overridden(config, overrides, EVAL_MAY_CHANGE, "eval"), groups=())
    if config["eval"]["episodes"] == 0:
        raise ConfigError("`rlx eval` needs eval.episodes of at least 1.")
    agent, step = _agent(folder, config, checkpoint, deterministic=True)
    with _env(config, render=False) as env:
        agent.require_fit(env)
    settings = instantiated(dict, config, ["eval"])["eval"]
    video = folder.videos / f"step_{step}_seed_{config['seed']}.mp4" if settings.video else None
    result = evaluate(
        agent, partial(_env, config), settings, config["seed"], label="Evaluating", video=video
    )
    return result, video


def collect_run(
    run: str | Path, overrides: Sequence[str], checkpoint: Which, trust: bool, request: Request
) -> tuple[Path, list[float]]:
    folder = RunFolder(run)
    config = overridden(stored_config(folder, trust), overrides, COLLECT_MAY_CHANGE, "collect")
    config = check_values(config, groups=())
    agent, _ = _agent(folder, config, checkpoint, deterministic=True)
    return collect(agent, *_env_parts(config), request, config["seed"], config["eval"]["max_steps"])


def export_run(run: str | Path, checkpoint: Which, trust: bool, out: Path) -> list[str]:
    """Gives the names of the file's inputs."""
    folder = RunFolder(run)
    agent, _ = _agent(folder, stored_config(folder, trust), checkpoint, deterministic=True)
    return export(agent, out)


def reopen(run: str | Path, overrides: Sequence[str], trust: bool) -> Run:
    folder = RunFolder(run)
    recorded = stored_config(folder, trust)
    with locked(folder.path):  # a run that is still going is refused before anything heavy is built
        config = overridden(recorded, overrides, RESUME_MAY_CHANGE, "resume")
    if config["device"]["name"] == recorded["device"]["name"]:
        _fall_back_if_absent(config["device"])
    plan = plan_for(check_values(config), folder.path)
    return Run(plan, folder, resuming=True, own=folder.is_own())


def repeat(run: str | Path, out: str | Path | None, trust: bool) -> Run:
    """The run again in a new folder, and without a logger, which would count its seed twice."""
    folder, new = RunFolder(run), RunFolder(out or Path("outputs", unique_name()))
    folder.read_config()
    if (status := folder.read_result()["status"]) != "finished":
        raise ConfigError(f"{folder.path} is {status}, not finished. Use `rlx resume` first.")
    if folder.read_record(folder.system) is None:
        raise DataError(f"{folder.path} has no system.json to compare with.")
    read_rows(folder.metrics)  # what cannot be compared is refused before training
    new.require_unused()
    if (modules := recorded_modules(folder, trust)) is not None:
        sys.path.append(str(modules))  # last, so that it serves only those no longer at hand
    config = stored_config(folder, trust) | {"logger": {"name": "none"}}
    _fall_back_if_absent(config["device"])
    return Run(plan_for(check_values(config), new.path, folder.path), new, own=folder.is_own())


def _fall_back_if_absent(recorded: dict[str, Any]) -> None:
    if recorded["name"] not in device.available():
        notice(
            f"The run's device, {recorded['name']}, is absent here, so it goes on with device=auto."
        )
        recorded["name"] = "auto"


def _agent(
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
        return storage.load(checkpoints.best)
    if which != "last":
        raise ConfigError(f"checkpoint={which!r} must be 'last' or 'best'.")
    if (state := checkpoints.newest()) is None:
        raise DataError(f"{folder.path} has no checkpoint that can be read.")
    return state


def _env(config: dict[str, Any], render: bool) -> gym.Env[Any, Any]:
    maker, wrappers = _env_parts(config)
    return wrappers.stacked(wrappers.wrap(maker(render)))


def _env_parts(config: dict[str, Any]) -> tuple[EnvMaker, Wrappers]:
    groups = ["env", "wrapper"]
    parts = instantiated(dict, check_values(config, groups=groups), groups)
    if (maker := parts["env"].maker()) is None:
        raise ConfigError("The run has no env. On the command line, add env=gym env.id=...")
    return maker, parts["wrapper"]
