"""A report's tables for LaTeX. Names stay text in them."""

from collections.abc import Iterable, Sequence

from rlx.reporting.analysis import Analysis
from rlx.reporting.cross_play import CrossPlay
from rlx.reporting.statistics import Estimate
from rlx.reporting.tables import STATISTICS, EnvLine, cells, env_lines, unnamed_differences

NEEDS = r"% Needs \usepackage{booktabs}."
NEEDS_TO_FIT = r"% Needs \usepackage{booktabs,graphicx}."
ESCAPED = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, these two would be taken for its options
    "*": "{*}",
}
Block = list[list[str]]
"""The lines between two rules."""


def as_latex(analysis: Analysis) -> dict[str, str]:
    """Each file's name and text."""
    files = {"table.tex": _scores(analysis), "envs.tex": _envs_by_methods(analysis)}
    if analysis.cross_play:
        games = [_cross_play(each, analysis.names.short(each.env)) for each in analysis.cross_play]
        files["cross_play.tex"] = "\n".join(games)
    return files


def _scores(analysis: Analysis) -> str:
    names, several = analysis.names, len(analysis.metrics) > 1
    blocks = [
        [
            _texts([names.full(section.env), *[names.full(section.metric.name)] * several])
            + _texts([names.full(row.group), str(row.seeds)])
            + [cell.replace("-", "$-$") for cell in cells(row, analysis.columns)]
            for row in section.rows
        ]
        for section in (*analysis.aggregates, *analysis.sections)
    ]
    left = ["Env", *["Metric"] * several, "Setting"]
    text = f"{NEEDS} In brackets: 95% stratified bootstrap intervals.\n"
    text += _tabular(left, ["Seeds", *STATISTICS.values(), *analysis.columns], blocks)
    if rows := unnamed_differences(analysis):
        text += "\n" + _tabular(["Setting", "Also has"], [], [list(map(_texts, rows))])
    return text


def _envs_by_methods(analysis: Analysis) -> str:
    several = len(analysis.metrics) > 1
    lines = [
        _texts([line.env])
        + [_texts([line.metric])[0] + r" $\downarrow$" * line.lower_is_better] * several
        + [_iqm(iqm, line, place) for place, iqm in enumerate(line.iqms)]
        for line in env_lines(analysis)
    ]
    methods = [analysis.names.short(group.label) for group in analysis.groups]
    blocks = [lines[: len(analysis.sections)], lines[len(analysis.sections) :]]
    return (
        f"{NEEDS_TO_FIT}\n% The IQM over seeds, and the distances to its 95% interval's ends.\n"
        "% Bold: the best, where its interval overlaps no other.\n"
        + _fitted(_tabular(["Env", *["Metric"] * several], methods, blocks))
    )


def _iqm(iqm: Estimate | None, line: EnvLine, place: int) -> str:
    if iqm is None:
        return "--"
    text = f"{iqm.value:z.{line.decimals}f}"
    if place == line.bold:
        text = rf"\mathbf{{{text}}}"
    if iqm.low is not None and iqm.high is not None:
        below, above = (f"{abs(end - iqm.value):.{line.decimals}f}" for end in (iqm.low, iqm.high))
        text += f"^{{+{above}}}_{{-{below}}}"
    return f"${text}$"


def _cross_play(table: CrossPlay, env: str) -> str:
    lines = [
        _texts([f"{number}: {entrant.name}"])
        + [f"${each['return_mean']:z.2f}$" for each in results]
        for number, (entrant, results) in enumerate(
            zip(table.entrants, table.results, strict=True), 1
        )
    ]
    numbers = [str(number + 1) for number in range(len(lines))]
    return f"{NEEDS_TO_FIT}\n% {table.caption}\n" + _fitted(_tabular([env], numbers, [lines]))


def _fitted(tabular: str) -> str:
    """With close columns, and scaled down if it is still wider than the line."""
    spacing = r"\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.25}"
    box = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
    return f"{{{spacing}%\n{box}{{%\n{tabular.rstrip()}}}}}\n"


def _tabular(left: Sequence[str], right: Sequence[str], blocks: Sequence[Block]) -> str:
    """`left` and `right` are the headings of the columns that are aligned so."""
    lines = [rf"\begin{{tabular}}{{{'l' * len(left)}{'r' * len(right)}}}", r"\toprule"]
    lines.append(" & ".join(_texts([*left, *right])) + r" \\")
    for block in filter(None, blocks):
        lines += [r"\midrule", *(" & ".join(line) + r" \\" for line in block)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _texts(texts: Iterable[str]) -> list[str]:
    return ["".join(ESCAPED.get(c, c if c.isprintable() else " ") for c in text) for text in texts]
