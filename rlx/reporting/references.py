"""`--normalize FILE`: for each env, the scores that count as 0 and as 1."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlx.errors import ConfigError
from rlx.reporting.groups import AGAINST
from rlx.util.yaml import read_yaml

References = dict[str, tuple[float, float]]


def read_references(name: str | Path | Mapping[str, Sequence[float]]) -> References:
    """YAML or JSON with `ENV: [LOW, HIGH]`, or CSV with those three columns."""
    if isinstance(name, Mapping):
        return {env: _pair(scores, f"normalize: {env}") for env, scores in name.items()}
    if not (path := Path(name).expanduser()).is_file():
        raise ConfigError(f"--normalize {name} is not a file.")
    content = _read_csv(path) if path.suffix.lower() == ".csv" else read_yaml(path)[0]
    return {str(env): _pair(scores, f"{path}: {env}") for env, scores in content.items()}


def reference_of(env: str, references: References) -> tuple[float, float]:
    """An offline run's env is named "ENV (DATASET)", and either part will do.

    A variant, "ENV [KEY=VALUE]", falls back on the env's scores.
    """
    general = env.partition(AGAINST)[0].partition(" [env.")[0]
    plain, _, dataset = general.removesuffix(")").partition(" (")
    for name in (env, general, dataset, plain):
        if name in references:
            return references[name]
    raise ConfigError(f"--normalize has no scores for {env}. Add the line `{plain}: [LOW, HIGH]`.")


def _read_csv(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text))]
    rows = [row for row in rows if any(row)]
    if any(len(row) < 3 for row in rows):
        raise ConfigError(f"{path} must have the columns env, low and high, with commas between.")
    if rows and not any(character.isdigit() for character in "".join(rows[0][1:])):
        del rows[0]  # a header
    if len({row[0] for row in rows}) < len(rows):
        raise ConfigError(f"{path} names an env twice.")
    return {row[0]: [cell for cell in row[1:] if cell] for row in rows}


def _pair(scores: Any, place: str) -> tuple[float, float]:
    try:
        low, high = map(float, scores if isinstance(scores, list | tuple) else ())
    except (TypeError, ValueError):
        low = high = math.nan
    if not (math.isfinite(high - low) and low < high):
        raise ConfigError(f"{place} has {scores}, but needs two numbers, the lower first.")
    return low, high
