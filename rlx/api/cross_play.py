"""Playing several runs of one PettingZoo env against each other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlx.api.load import env_factory, saved_team
from rlx.api.opponents import require_same_view
from rlx.config.instantiate import instantiated
from rlx.config.stored import overridden, stored_config
from rlx.config.validate import check_values
from rlx.envs.games.teams import sides
from rlx.errors import ConfigError, UserError
from rlx.evaluation.games import score_team
from rlx.evaluation.players import lineup_of, require_fit
from rlx.run.agents.fitting import agent_specs
from rlx.store.folder import RunFolder
from rlx.util.progress import Progress

EPISODES = 20  # of each pair, from each side
OTHER = "another run"  # as notices call it
MAY_CHANGE = ("seed", *(f"eval.{x}" for x in ("episodes", "epsilon", "stochastic", "max_steps")))


def play_each_other(
    runs: Sequence[Path], overrides: Sequence[str], trust: bool
) -> list[list[dict[str, Any]]]:
    """Each run's result against each, itself included, as `eval.against` has one.

    All pairs play in the first run's env, with its `eval` keys and on the same seeds.
    """
    folders = list(map(RunFolder, runs))
    with _named(folders[0]):
        first = stored_config(folders[0], trust)
    config = first | {"seed": 0, "eval": first["eval"] | {"episodes": EPISODES, "info_keys": []}}
    config = overridden(config, overrides, MAY_CHANGE, "report --cross-play")
    settings = instantiated(dict, check_values(config, groups=()), ["eval"])["eval"]
    if settings.episodes == 0:
        raise ConfigError("--cross-play needs eval.episodes of at least 1.")
    factory, lineups = env_factory(config, first["seed"], None), []
    if len(sides(specs := agent_specs(factory))) < 2:
        raise ConfigError("--cross-play needs an env with two or more agents.")
    for folder in folders:
        with _named(folder):
            require_same_view(own := stored_config(folder, trust), first)
            lineups.append(lineup_of(saved_team(folder, own, "last")[0]))
            require_fit(lineups[-1], specs)

    results: list[list[dict[str, Any]]] = [[] for _ in lineups]
    with Progress("Cross-play", len(lineups) ** 2, "pairs") as progress:
        for row, lineup in zip(results, lineups, strict=True):
            for other in lineups:
                scored = score_team(
                    lineup, factory.for_evaluation, settings, config["seed"], against={OTHER: other}
                )
                row.append(scored["against"][OTHER])
                progress.update(sum(map(len, results)))
    return results


@contextmanager
def _named(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ConfigError(f"--cross-play cannot use {folder.path}. {error}") from None
