"""What a sweep on Ray needs beyond Hydra's launcher: the driver's variables, and shared storage."""

import importlib.metadata
import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rlx.errors import ConfigError
from rlx.reproducibility.sources import own_sources, source_hash
from rlx.sweep.inputs import other_runs

FORWARDED = ("WANDB_", "MINARI_", "RLX_")
PROBE_SECONDS = 120


def prepare(node: DictConfig, sweep: Path, configs: list[dict[str, Any]]) -> None:
    """`node` is `hydra.launcher.ray`. Ray starts here, since it sets a handler for SIGTERM."""
    options: Any = OmegaConf.to_container(node, resolve=True)
    _connect(options["init"])
    node.remote = _with_gpus_visible(options["remote"])
    needed = {path for config in configs for path in _inputs_of(config)}
    _require_shared(sweep, [Path.cwd(), *sorted(needed)])


def forwarded_variables(configs: list[dict[str, Any]]) -> dict[str, str]:
    """A running cluster's workers have the variables that their node was started with."""
    named = {name for config in configs for name in config["secrets"]}
    own = {k: v for k, v in os.environ.items() if k.startswith(FORWARDED) or k in named}
    own.pop("WANDB_SERVICE", None)  # it names a process of this machine
    return own


def _with_gpus_visible(remote: dict[str, Any]) -> dict[str, Any]:
    """A task's options. Some releases of Ray hide the GPUs from a task that asks for none."""
    if remote.get("num_gpus"):
        return remote
    runtime = remote.get("runtime_env") or {}
    variables = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"} | runtime.get("env_vars", {})
    return remote | {"runtime_env": runtime | {"env_vars": variables}}


def _connect(options: Any) -> None:
    import ray

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not ray.is_initialized():
        # Given no address, Ray joins the cluster last started here, and hangs if that is gone.
        address = options.get("address") or os.environ.get("RAY_ADDRESS") or "local"
        try:
            ray.init(**{"include_dashboard": False, **options, "address": address})
        except ConnectionError as error:
            raise ConfigError(f"Ray cannot be started: {error}") from None


def _inputs_of(config: dict[str, Any]) -> list[Path]:
    """The datasets and runs on this machine that a job reads."""
    ids = config["dataset"].get("id") or []
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
    paths = [root / name for name in ([ids] if isinstance(ids, str) else ids)]
    paths += map(Path, other_runs(config))
    return [path.absolute() for path in paths if path.exists()]


def _require_shared(sweep: Path, needed: Iterable[Path]) -> None:
    """Asks every node that can run a job whether it sees these paths, and the same rlx."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    known = ray.nodes()  # type: ignore[no-untyped-call]
    nodes = [node for node in known if node["Alive"] and node["Resources"].get("CPU")]
    if all(node["NodeID"] == ray.get_runtime_context().get_node_id() for node in nodes):
        return
    token = sweep / f".probe-{secrets.token_hex(4)}"  # a folder of the same name is not enough
    token.touch()
    paths, look = [token, *needed], ray.remote(num_cpus=0)(_look)
    try:
        for node in nodes:
            place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            name = f"The node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
            try:
                answer = look.options(scheduling_strategy=place).remote(paths)
                missing, version = ray.get(answer, timeout=PROBE_SECONDS)
            except ray.exceptions.RayError as error:
                reason = str(error).strip().splitlines()[-1]
                raise ConfigError(f"{name} cannot run rlx: {reason}") from None
            if missing:
                path = sweep if missing[0] == token else missing[0]
                raise ConfigError(
                    f"{name} does not see {path}. The sweep's folder, the working directory, "
                    "datasets and init_from must be on shared storage, under the same paths."
                )
            if version != _look([])[1]:
                raise ConfigError(f"{name} has another rlx or torch than this machine.")
    finally:
        token.unlink()


def _look(paths: list[Path]) -> tuple[list[Path], list[str]]:
    version = [source_hash(own_sources()), importlib.metadata.version("torch")]
    return [path for path in paths if not path.exists()], version
