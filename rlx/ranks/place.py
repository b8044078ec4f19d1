"""Where a process stands among a run's ranks, as torchrun or Slurm says in the environment."""

import os
import subprocess
from dataclasses import dataclass

from rlx.errors import ConfigError

LOOPBACK = "127.0.0.1"
FIRST_PORT, PORTS = 20_000, 10_000  # below the ports that the system hands out


@dataclass(frozen=True)
class Place:
    rank: int
    size: int
    local_rank: int  # among those on its machine
    local_size: int
    host: str = LOOPBACK  # of the store through which they find each other
    port: int = 0
    launched: bool = False  # by torchrun or Slurm. Otherwise rank 0 starts the others.
    hosts_store: bool = False


def place_among(processes: int) -> Place:
    """This process's, in a run that has so many."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        _require_size("torchrun", int(os.environ["WORLD_SIZE"]), processes)
        return _under_torchrun()
    # The tasks of a Slurm step may as well be runs of their own, one for each seed.
    if processes > 1 and (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        _require_size("Slurm", tasks, processes)
        return _under_slurm(tasks)
    return Place(0, processes, 0, processes, hosts_store=True)


def _require_size(launcher: str, started: int, processes: int) -> None:
    if started != processes:
        raise ConfigError(
            f"{launcher} has started {started} processes, but device.processes={processes}. "
            f"Use device.processes={started}."
        )


def _under_torchrun() -> Place:
    names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_PORT"
    rank, size, local_rank, local_size, port = (int(os.environ[name]) for name in names)
    hosts = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    return Place(rank, size, local_rank, local_size, os.environ["MASTER_ADDR"], port, True, hosts)


def _under_slurm(tasks: int) -> Place:
    names = "PROCID", "LOCALID", "STEP_NUM_NODES", "JOB_ID", "STEP_ID"
    rank, local_rank, nodes, job, step = (int(os.environ[f"SLURM_{name}"]) for name in names)
    host = os.environ.get("MASTER_ADDR") or (LOOPBACK if nodes == 1 else _first_node())
    port = int(os.environ.get("MASTER_PORT") or FIRST_PORT + (97 * job + step) % PORTS)
    return Place(rank, tasks, local_rank, -(-tasks // nodes), host, port, True, rank == 0)


def _first_node() -> str:
    command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[0]
