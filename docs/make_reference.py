"""Writes reference.md from the comments in conf/, and the table of choosing.md from what the
algorithms declare. Tests hold both pages to this output."""

import re
from collections.abc import Callable
from pathlib import Path

from rlx.algorithms import Algorithm
from rlx.config.registry import ADDON, SHIPPED, component, parameters_of

CONF = Path(__file__).parents[1] / "conf"
KEY = re.compile(r" *(?P<key>\w+): (?P<default>.*?)(?:  # (?P<meaning>.*))?")
INTRODUCTION = """# Reference: every group and key

This page lists every option's keys. It is generated from [`conf/`](../conf). The
[root keys](configuration.md#root-keys) are listed separately. To print a whole config, run
`rlx algo=sac --cfg job --resolve`.

A `${suggested...}` default depends on the algorithm. Most use a batch size of 256 and 256x256 ReLU
networks. The exceptions are PPO (64; 64x64 tanh), DQN and QR-DQN (64), PQN (128; 128x128 with
LayerNorm), flow (128; one layer of 256) and ReBRAC (1,024; three layers of 256).
"""
CHOOSING = Path(__file__).with_name("choosing.md")
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- /generated -->)", re.DOTALL)
ACTIONS = {
    "one choice": "`Discrete` actions",
    "several choices": "`MultiDiscrete`, `MultiBinary` or integer `Box` actions",
    "bounded numbers": "Bounded `Box` actions",
    "unbounded numbers": "Unbounded `Box` actions",
    "nested parts": "`Dict` or `Tuple` actions",
}

Test = Callable[[type[Algorithm]], bool]


def option(group: str, name: str) -> tuple[str, str]:
    lines = (CONF / group / f"{name}.yaml").read_text().partition("\nsuggested:")[0].splitlines()
    purpose = next(line[2:] for line in lines if line.startswith("# ") and "@package" not in line)
    keys = [match for line in lines if (match := KEY.fullmatch(line)) and match["key"] != "name"]
    if bare := [key["key"] for key in keys if not key["meaning"]]:
        raise ValueError(f"{group}={name} does not say what these mean: {', '.join(bare)}")
    rows = [f"| `{key['key']}` | `{key['default']}` | {key['meaning']} |\n" for key in keys]
    header = "\n| Key | Default | Meaning |\n|---|---|---|\n" if rows else ""
    return purpose, header + "".join(rows)


def page() -> str:
    text = INTRODUCTION
    for group, names in SHIPPED.items():
        text, first_with = f"{text}\n## {group}\n", {"": ""}
        for name in names:
            purpose, table = option(group, name)
            if table and table in first_with:
                purpose, table = f"{purpose} It has the keys of `{first_with[table]}`.", ""
            first_with.setdefault(table, name)
            choice = f"addons=[{name}]" if group == ADDON else f"{group}={name}"
            text += f"\n### `{choice}`\n\n{purpose}\n{table}"
    return text


def online(algo: type[Algorithm]) -> bool:
    return algo.learns_from != "dataset"


def plays_teams(algo: type[Algorithm]) -> bool:
    return online(algo) and not algo.needs_teacher


def mixes_data(algo: type[Algorithm]) -> bool:
    return (algo.learns_from == "replay" or algo.goes_online) and not algo.needs_teacher


def batch(name: str) -> Test:
    return lambda algo: component("batch", name).suits(algo, algo.learns_from)


def features() -> dict[str, Test]:
    """Each row of the table, and the test that an algorithm must pass to stand in it."""
    addons: dict[tuple[str, ...], list[str]] = {}
    for name in SHIPPED[ADDON]:
        addons.setdefault(tuple(component(ADDON, name).learns_from), []).append(f"`{name}`")
    return {
        "Online, from rollouts": lambda algo: algo.learns_from == "rollouts",
        "Online, from a replay buffer": lambda algo: algo.learns_from == "replay",
        "[Offline](offline.md), from a dataset": lambda algo: not online(algo),
        "Offline, without rewards": lambda algo: not (online(algo) or algo.needs_rewards),
        "[Online plus a dataset](own-logs.md#going-on-online)": mixes_data,
        **{row: lambda algo, kind=kind: kind in algo.action_kinds for kind, row in ACTIONS.items()},
        "[Action masks](envs.md#action-masks)": lambda algo: algo.takes_masks,
        "[Action chunks](imitation.md#chunks)": lambda algo: "chunk" in parameters_of(algo, 1),
        "[Recurrent networks](envs.md#memory)": lambda algo: algo.takes_memory(online(algo)),
        "[Hindsight replay](envs.md#goals)": batch("hindsight"),
        "[Prioritised replay](envs.md#priorities)": batch("prioritized"),
        "[Privileged observations](imitation.md#leaves-for-critics-alone)": (
            lambda algo: algo.takes_privileged
        ),
        "[PettingZoo envs](agents.md)": plays_teams,
        "PettingZoo with a central critic": (
            lambda algo: plays_teams(algo) and algo.takes_privileged
        ),
        **{
            f"[Add-on](addons.md) {', '.join(names)}": (
                lambda algo, sources=sources: algo.learns_from in sources
            )
            for sources, names in addons.items()
        },
    }


def choosing_page() -> str:
    """choosing.md, with its table made anew."""
    table = "\n| For | Use `algo=` |\n|---|---|\n"
    for row, passes in features().items():
        names = [f"`{name}`" for name in SHIPPED["algo"] if passes(component("algo", name))]
        table += f"| {row} | {', '.join(names)} |\n"
    return GENERATED.sub(lambda _: table + "\n", CHOOSING.read_text())


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page())
    CHOOSING.write_text(choosing_page())
