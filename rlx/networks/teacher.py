"""A trained run's policy, which says what it would do in the states that a student reaches."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from rlx.errors import ConfigError
from rlx.networks.carry import Carry
from rlx.networks.policy import Policy
from rlx.spec import EnvSpec, Spec, tree
from rlx.spec.composite import map_specs
from rlx.spec.env_spec import narrowed

PREFIX, STATE = "teacher_", ("state",)


@dataclass(frozen=True)
class Teacher:
    policy: Policy
    spec: EnvSpec  # of one frame, as its own run had it
    stack: int
    student_stack: int
    saved: dict[str, Any]  # what it was rebuilt from, of which the student's run keeps a copy
    places: dict[tree.Path, tree.Path] = field(default_factory=dict)  # of its leaves, in the env's

    def initial_carry(self, rows: int) -> Carry:
        """Its names differ from any of the student's."""
        return {PREFIX + name: x for name, x in self.policy.initial_carry(rows).items()}

    def step(self, observation: Any, carry: Carry) -> tuple[Tensor, Carry]:
        """Its likeliest actions within their bounds, for the raw observations of a student."""
        leaves = {
            own: self._frames(observation[place] if place else observation)
            for own, place in self.places.items()
        }
        own = {name.removeprefix(PREFIX): x for name, x in carry.items() if name.startswith(PREFIX)}
        action, own = self.policy.step(tree.nest(leaves, (len(observation),)), own)
        actions, own = self.policy.actions, self.policy.overruled(own)
        return actions.encode(actions.decode(action)), {PREFIX + n: x for n, x in own.items()}

    def placed_in(self, found: EnvSpec) -> "Teacher":
        """With the places of its leaves. Refuses an env that it cannot act in."""
        if narrowed(found.action) != narrowed(self.spec.action):
            raise ConfigError(
                f"The teacher's actions are {self.spec.action!r}, but the env's {found.action!r}."
            )
        offered, places = dict(narrowed(found.observation).leaves()), {}
        for path, leaf in narrowed(self.spec.for_policy).leaves():
            alike = [place for place, other in offered.items() if other == leaf]
            if not path and alike:  # its whole observation may now be a leaf beside others
                places[path] = alike[0] if len(alike) == 1 else STATE
            if places.setdefault(path, path) not in alike:
                raise ConfigError(
                    f"The teacher needs {tree.leaf_name('observation', path)} as {leaf!r}, but the "
                    f"env gives {found.observation!r}. With env.pixels, add env.keep_state=true "
                    "spec.exclude=[state]."
                )
        return replace(self, places=places)

    def keeping_its_leaves(self, option: Callable[[EnvSpec], EnvSpec], found: EnvSpec) -> EnvSpec:
        """What a `spec` option gives, with the teacher's leaves privileged instead of excluded."""
        spec, needed = option(found), self.placed_in(found).places.values()
        kept = dict(spec.observation.leaves())
        if not (lacking := [path for path in needed if path not in kept]):
            return spec
        observation: Spec = map_specs(
            found.observation, lambda path, leaf: leaf if path in lacking else kept.get(path)
        )
        return EnvSpec(observation, spec.action, (*spec.privileged, *lacking))

    def _frames(self, leaf: Tensor) -> Tensor:
        if self.student_stack == 1:
            return leaf
        return leaf[:, -1] if self.stack == 1 else leaf[:, -self.stack :]
