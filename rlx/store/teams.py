"""What a checkpoint holds of a run with several agents."""

from typing import Any

from rlx.errors import ConfigError
from rlx.networks.team import Role
from rlx.store.checkpoints import part_name, plain_spec, spec_of


def plain_roles(roles: list[Role]) -> dict[str, Any]:
    """In the place of a single agent's `spec`."""
    return {
        "team": [vars(x) | {"own": plain_spec(x.own), "spec": plain_spec(x.spec)} for x in roles]
    }


def roles_of(state: dict[str, Any]) -> list[Role]:
    if "team" not in state:
        raise ConfigError("That run has one agent, but this takes a run of env=pettingzoo.")
    return [
        Role(**role | {"own": spec_of({"spec": role["own"]}), "spec": spec_of(role)})
        for role in state["team"]
    ]


def of_policy(state: dict[str, Any], number: int) -> dict[str, Any]:
    """The checkpoint as if the run had had that policy alone."""
    own = {
        name.partition(".")[2]: value
        for name, value in state["policy"].items()
        if name.startswith(f"{number}.")
    }
    rest = {"step": state["step"], "algorithm": state.get(part_name("algorithm", number), {})}
    return {"spec": state["team"][number]["spec"], "policy": own, **rest}
