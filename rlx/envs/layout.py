"""Making sure that all instances of an env pose the same task."""

from contextlib import suppress
from dataclasses import replace

from rlx.envs.factory import EnvFactory
from rlx.envs.inspection import checksums, differing_attributes
from rlx.envs.native.maker import NativeMaker
from rlx.util.progress import notice


def with_one_layout(factory: EnvFactory) -> EnvFactory:
    """Compares two instances as they are made, and after their first resets had other seeds."""
    maker = factory.maker
    if isinstance(maker, NativeMaker) or (maker.is_shipped and not factory.wrappers.are_foreign):
        return factory
    made, used = zip(_probed(factory, 1), _probed(factory, 2), strict=True)
    unseeded = differing_attributes(*made)
    if unseeded and maker.layout_seed is not None:
        notice(
            f"Instances of {maker.registration.id} differ in {', '.join(unseeded)}, though they "
            "are seeded alike. If that shapes the task, training and evaluation see different "
            "ones: pass it in env.kwargs instead."
        )
    return replace(factory, resets_once=bool(set(differing_attributes(*used)) - set(unseeded)))


def _probed(factory: EnvFactory, first_seed: int) -> tuple[dict[str, int], dict[str, int]]:
    with factory() as env:
        made = checksums(env, also_saved=True)
        with suppress(Exception):  # the run reports it, with its step
            env.reset(seed=first_seed)
            env.reset(seed=0)
            return made, checksums(env, also_saved=True)
    return made, {}
