"""From folders of runs to a report's numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rlx.errors import ConfigError
from rlx.reporting.aggregate import Aggregate, ByEnv, aggregate
from rlx.reporting.cross_play import CrossPlay
from rlx.reporting.curves import Axis
from rlx.reporting.groups import AGAINST, Group, doubts, grouped
from rlx.reporting.names import Names, names_for
from rlx.reporting.references import References
from rlx.reporting.runs import Found, LeftOut, find, without_repeats
from rlx.reporting.sections import Metric, Section, env_section
from rlx.util.metric_names import RATE, Direction


@dataclass(frozen=True)
class Analysis:
    metrics: list[Metric]
    axis: Axis
    sections: list[Section]  # for each env, each metric's
    aggregates: list[Aggregate]  # for each metric
    groups: list[Group]
    names: Names
    left_out: list[LeftOut]
    warnings: list[str]
    cross_play: list[CrossPlay] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for section in self.sections for name in section.columns))

    @property
    def by_env(self) -> dict[str, list[Section]]:
        sections: dict[str, list[Section]] = {}
        for section in self.sections:
            sections.setdefault(section.env, []).append(section)
        return sections


def analyse(
    roots: Sequence[str],
    directions: Mapping[str, Direction | None],
    group_by: Sequence[str],
    references: References | None,
    axis: Axis,
    given_names: Mapping[str, str],
) -> Analysis:
    """`directions` has each metric. The `references` are of the first."""
    runs, left_out = find(roots, list(directions), axis == "seconds")
    metrics = [_metric(name, best, len(directions)) for name, best in directions.items()]
    runs, repeats = without_repeats(runs)
    groups = grouped(runs, group_by, list(directions))
    warnings = [*_incomplete(runs, left_out), *doubts(groups)]

    sections, aggregates = list[Section](), []
    for metric in metrics:
        scored, is_first = _having(groups, metric.name), metric is metrics[0]
        envs = sorted({env for group in scored.values() for env in group})
        for env in envs:
            cells = {label: group[env] for label, group in scored.items() if env in group}
            sections.append(env_section(env, cells, metric, axis, extras=is_first))
        own_references = references if is_first else None
        if own_references is None and len({env.partition(AGAINST)[0] for env in envs}) < 2:
            continue
        whole = {label: group for label, group in scored.items() if len(group) == len(envs)}
        if lacking := [label for label in scored if label not in whole]:
            warnings.append(
                f"The aggregate leaves out what did not run on every env: {'; '.join(lacking)}. "
                "To pool settings, use --group-by."
            )
        if whole:
            aggregates.append(aggregate(whole, metric, axis, own_references))
    warnings += _about_curves(runs, axis)

    envs = sorted({section.env for section in sections})
    drawn = [section.curve_metric for section in (*sections, *aggregates)]
    others = list(dict.fromkeys([*directions, *drawn, *(each.env for each in aggregates)]))
    labels = [group.label for group in groups]
    names = names_for(envs, labels, others, given_names)
    env_order, group_order = names.ordered(envs), names.ordered(labels)
    sections.sort(key=lambda section: env_order.index(section.env))
    groups.sort(key=lambda group: group_order.index(group.label))
    left_out, warnings = left_out + repeats, list(dict.fromkeys(warnings))
    return Analysis(metrics, axis, sections, aggregates, groups, names, left_out, warnings)


def _metric(name: str, best: Direction | None, count: int) -> Metric:
    if best is None:
        place = f" after --metric {name}" * (count > 1)
        raise ConfigError(
            f"rlx cannot tell whether more or less {name} is better. "
            f"Add --maximize or --minimize{place}."
        )
    return Metric(name, -1 if best == "lowest" else 1)


def _having(groups: Sequence[Group], metric: str) -> dict[str, ByEnv]:
    """Each group's runs that have a value of the metric."""
    kept: dict[str, ByEnv] = {}
    for group in groups:
        for env, runs in group.runs.items():
            if scored := [run for run in runs if metric in run.values]:
                kept.setdefault(group.label, {})[env] = scored
    return kept


def _incomplete(runs: Sequence[Found], left_out: Sequence[LeftOut]) -> Iterator[str]:
    counted, listed = {str(run.folder) for run in runs}, {run.folder for run in left_out}
    total = len(counted | listed)
    if count := len(listed - counted):
        yield f"{count} of {total} runs are in no average. The rest may give too good a picture."
    if count := len(listed & counted):
        yield f"{count} of {total} runs lack one of the metrics, and count only for the others."


def _about_curves(runs: Sequence[Found], axis: Axis) -> Iterator[str]:
    if stopped := sum(run.stopped for run in runs):
        yield (
            f"{stopped} of {len(runs)} runs stopped early. Each counts with its last score, and "
            "its curve holds its last value until the others of its setting end."
        )
    if axis != "seconds":
        return
    if len(hardware := sorted({run.hardware for run in runs})) > 1:
        yield f"The times are from different hardware: {'; '.join(hardware)}."
    if count := sum(not run.curves[RATE] for run in runs):
        yield f"{count} of {len(runs)} runs have no {RATE}, so their settings have no curve."
