"""From a config to a `Run`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rlx.api.opponents import opponents_for
from rlx.api.teacher import teacher_for
from rlx.config import registry
from rlx.config.compose import install, settle
from rlx.config.instantiate import instantiated
from rlx.envs import function
from rlx.envs.iterable.env_dataset import EnvDataset
from rlx.envs.tasks.task_env import TaskEnv
from rlx.errors import ConfigError, Unsuited
from rlx.ranks.place import Place, place_among
from rlx.reproducibility.sources import user_sources
from rlx.reproducibility.streams import seeded_globals
from rlx.run.agents.fitting import fitted_team
from rlx.run.agents.plan import make_team_plan
from rlx.run.fitting import fitted
from rlx.run.parts import Parts
from rlx.run.plan import Plan, make_plan
from rlx.run.ranks.sharing import share_of
from rlx.run.run import Run
from rlx.run.task import open_task
from rlx.store.folder import RunFolder, unique_name


def build(
    config: DictConfig | dict[str, Any],
    folder: str | Path | None = None,
    env: function.MakeEnv | None = None,
) -> Run:
    """Checks the config and makes every part. The folder is by default a new one in `outputs/`.

    `env` makes the env, in place of `env.id`.
    """
    checked = _checked(config) if env is None else _with_function(_checked(config), env)
    return build_checked(checked, folder or Path("outputs", unique_name()))


def env_dataset(config: DictConfig | dict[str, Any]) -> EnvDataset:
    """The run's training envs, with its tasks and `env.set`, for a loop of your own."""
    require_whole_sequence(checked := _checked(config))
    checked["env"]["num_envs"] = 1
    with parts_of(checked) as parts:
        if parts.env.has_agents:
            raise ConfigError("rlx.env_dataset does not support env=pettingzoo.")
        if not (stages := open_task(parts).stages):
            raise ConfigError("The config has no env. Use env=gym env.id=...")
    env = TaskEnv(stages, list(parts.tasks.order), parts.steps)
    return EnvDataset(env, max_steps=parts.steps, seed=parts.seed)


def _checked(config: DictConfig | dict[str, Any]) -> dict[str, Any]:
    install()
    return settle(config if isinstance(config, DictConfig) else OmegaConf.create(config))


def _with_function(config: dict[str, Any], make: function.MakeEnv) -> dict[str, Any]:
    if (name := config["env"]["name"]) not in ("gym", "dataset"):
        mend = "env.id=module:function" if name == "pettingzoo" else "env=gym"
        raise ConfigError(f"A function cannot make the env of env={name}. Use {mend}.")
    with seeded_globals(config["seed"], "trial"):
        id, modules = function.adopted(make, instantiated(dict, config, ["env"])["env"].kwargs)
    own = [module for module in sorted(modules) if module != "__main__" and user_sources([module])]
    imports = list(dict.fromkeys([*config["imports"], *own]))
    return config | {"env": config["env"] | {"id": id}, "imports": imports}


def build_checked(config: dict[str, Any], folder: str | Path) -> Run:
    files = RunFolder(folder)
    files.require_unused()
    require_whole_sequence(config)
    return Run(plan_for(config, files.path), files)


def require_whole_sequence(config: dict[str, Any]) -> None:
    """Only a resume may give the last task more steps than `tasks.steps` does."""
    tasks = config["tasks"]
    if tasks["name"] == "sequence" and (steps := tasks["steps"]):
        total = sum(steps) if isinstance(steps, list) else steps * len(tasks["order"])
        if total != config["steps"]:
            raise ConfigError(
                f"tasks.steps adds up to {total}, but steps={config['steps']}. Use steps={total}."
            )


def plan_for(
    config: dict[str, Any], folder: Path, origin: Path | None = None, place: Place | None = None
) -> Plan:
    """`origin` is the run that this one repeats. `place` is for a rank that rlx has started."""
    if config["debug"] and config["env"].get("vector") == "async":
        config = config | {"env": config["env"] | {"vector": "sync"}}
    with _own_parts(config, place) as parts:
        origin = origin or folder
        if parts.env.has_agents:
            return make_team_plan(config, parts, folder, origin, opponents_for(config, origin))
        return make_plan(config, parts, folder, origin, teacher_for(config, origin))


def fitted_parts(config: dict[str, Any], origin: Path) -> Parts:
    """Settled and checked as by `plan_for`, but without a buffer or a look at the memory."""
    with _own_parts(config) as parts:
        if parts.env.has_agents:
            opponents_for(config, origin)
            return fitted_team(config, parts, origin).parts
        return fitted(config, parts, origin, teacher_for(config, origin)).parts


def check_parts(config: dict[str, Any], folder: Path) -> None:
    require_whole_sequence(config)
    fitted_parts(config, folder)


@contextmanager
def _own_parts(config: dict[str, Any], place: Place | None = None) -> Iterator[Parts]:
    """With this process's share of the envs and batches."""

    def sampler(size: int) -> Any:
        smaller = config | {"batch": config["batch"] | {"size": size}}
        return instantiated(dict, smaller, ["batch"])["batch"]

    with parts_of(config) as whole:
        place = place or place_among(whole.device.processes)
        with share_of(whole, place, sampler) if place.size > 1 else nullcontext(whole) as parts:
            yield parts


@contextmanager
def parts_of(config: dict[str, Any]) -> Iterator[Parts]:
    try:
        yield instantiated(Parts, config, Parts.config_keys())
    except Unsuited as error:
        suited = [
            f"{group}={name}"
            for group, suits in error.suits.items()
            for name in registry.names(group)
            if suits(registry.completed(group, name))
        ]
        raise ConfigError(f"{error} Use {' or '.join(suited)}.") from None
