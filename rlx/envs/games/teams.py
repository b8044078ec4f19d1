"""The `agents` keys: which agents share a policy, and which are on one side."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from rlx.errors import ConfigError

Share = Literal["all", "role", "none"]


def role_of(agent: str) -> str:
    """Its name before its number."""
    return re.sub(r"[\W_]*\d+$", "", agent) or "agent"


POLICY_OF: dict[Share, Callable[[str], str]] = {
    "all": lambda _: "all",
    "role": role_of,
    "none": str,
}


@dataclass(frozen=True)
class AgentSettings:
    share: Share | Literal["auto"] = "auto"
    label: bool = False
    critic: Literal["own", "central"] = "own"
    game: bool | Literal["auto"] = "auto"

    def settled(self, spaces: Mapping[str, Any], is_game: bool) -> Self:
        """`spaces` has something to compare for each agent."""
        odd = {share: _first_misfit(spaces, share) for share in POLICY_OF}
        widest = next(share for share, misfit in odd.items() if misfit is None)
        if self.share != "auto" and (pair := odd[self.share]):
            one, other = pair
            raise ConfigError(
                f"With agents.share={self.share}, {one} and {other} have one policy, but their "
                f"spaces differ: {spaces[one]} and {spaces[other]}. Use agents.share={widest}."
            )
        share = widest if self.share == "auto" else self.share
        return replace(self, share=share, game=is_game if self.game == "auto" else self.game)

    def policies(self, agents: Iterable[str]) -> dict[str, list[str]]:
        """The agents of each policy, by its name."""
        assert self.share != "auto"
        return _grouped(agents, POLICY_OF[self.share])


def sides(agents: Iterable[str]) -> dict[str, list[str]]:
    """Roles play against each other. If all agents have one role, each plays for itself."""
    roles = _grouped(agents := list(agents), role_of)
    return roles if len(roles) > 1 else _grouped(agents, str)


def _grouped(agents: Iterable[str], name_of: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for agent in agents:
        groups.setdefault(name_of(agent), []).append(agent)
    return groups


def _first_misfit(spaces: Mapping[str, Any], share: Share) -> tuple[str, str] | None:
    groups = _grouped(spaces, POLICY_OF[share]).values()
    pairs = ((first, other) for first, *others in groups for other in others)
    return next(((one, other) for one, other in pairs if spaces[one] != spaces[other]), None)
