"""Other runs as opponents: for `opponents.runs`, from their folders or from the run's copy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from rlx.api.load import POLICY_GROUPS, rebuilt_team
from rlx.envs.games.opponents import RANDOM
from rlx.errors import ConfigError, UserError
from rlx.evaluation.players import lineup_of
from rlx.run.agents.plan import OtherRuns
from rlx.store import tensor_files
from rlx.store.checkpoints import Checkpoints
from rlx.store.folder import RunFolder
from rlx.store.migrations import migrated
from rlx.store.teams import roles_of
from rlx.util.config_keys import differing, digest, flat, setting_of, targets
from rlx.util.progress import notice


def opponents_for(config: dict[str, Any], origin: Path) -> OtherRuns:
    """`origin` may hold a copy of them."""
    if not (runs := config["opponents"]["runs"]):
        return OtherRuns({}, None)
    saved, lineups = saved_opponents(runs, Checkpoints(RunFolder(origin).checkpoints)), {}
    for run, name, state in zip(runs, short_names(runs), saved["runs"], strict=True):
        try:
            require_same_view(own := migrated(yaml.safe_load(state["config"])), config)
            groups = {group: own[group] for group in POLICY_GROUPS}
            if foreign := sorted(set(targets(groups)) - set(targets(config))):
                raise ConfigError(
                    f"Its config would run {foreign[0]}, which this run's does not name."
                )
            team = rebuilt_team(own | {"imports": config["imports"], "secrets": {}}, state)
        except UserError as error:
            raise _unusable(run, error) from None
        lineups[name] = lineup_of(team)
    return OtherRuns(lineups, saved)


def saved_opponents(runs: Sequence[str], own: Checkpoints) -> dict[str, Any]:
    try:
        if own.opponents.exists():
            return tensor_files.load(own.opponents)
    except tensor_files.Damaged as error:
        notice(f"{error}, so the opponents are taken from their runs again.")
    saved, sources = [], {}
    for number, folder in enumerate(map(RunFolder, runs)):
        try:
            config, state = folder.read_config(), Checkpoints(folder.checkpoints).chosen("last")
            roles_of(state)
        except UserError as error:
            raise _unusable(runs[number], error) from None
        text = {"config": yaml.safe_dump(config, sort_keys=False)}
        saved.append({key: state[key] for key in ("team", "policy", "step")} | text)
        sources[str(number)] = digest(setting_of(config))
    return {"runs": saved, "source": digest(sources)}


def require_same_view(opponent: dict[str, Any], own: dict[str, Any]) -> None:
    """All play in one env, so an opponent sees it through the run's wrappers."""
    views = [
        flat({"wrapper.apply": {name: x for name, x in each["wrapper"]["apply"].items() if x}})
        for each in (opponent, own)
    ]
    if keys := differing(views):
        raise ConfigError(f"It was trained with other wrappers than this run: {keys[0]} differs.")


def short_names(runs: Sequence[str]) -> list[str]:
    """For metrics: each folder's name, with as many of its parents as tell them apart."""
    paths = [RunFolder(run).path for run in runs]
    for depth in range(1, max(len(path.parts) for path in paths)):
        names = ["-".join(path.parts[-depth:]) for path in paths]
        if len({*names, RANDOM}) > len(paths):
            return names
    raise ConfigError("One run is named twice as an opponent.")


def _unusable(run: str, error: UserError) -> ConfigError:
    return ConfigError(f"opponents.runs names {run}, which cannot be used. {error}")
