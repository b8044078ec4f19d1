"""Writing a report's files, among them one page that needs no other."""

import base64
import re
from pathlib import Path

import jinja2

from rlx.reporting import records, tables
from rlx.reporting.analysis import Analysis
from rlx.reporting.figures import Drawing, draw
from rlx.reporting.latex import as_latex
from rlx.util.config_keys import differing
from rlx.util.files import write_bytes, write_json, write_text, writing

VIDEO_BYTES = 40_000_000  # in all


def write(analysis: Analysis, folder: Path, width: float) -> Path:
    """Gives the page."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "table.json", records.as_json(analysis))
    for name, text in (records.as_csv(analysis) | as_latex(analysis)).items():
        write_text(folder / name, text)
    drawings, taken = draw(analysis, width), set()
    for drawing in drawings:
        subject = re.sub(r"[^A-Za-z0-9-]+", "_", drawing.subject).strip("_")[:80]
        name = f"{drawing.kind}_{subject}" if drawing.subject else drawing.kind
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        write_bytes(folder / f"{name}.pdf", drawing.pdf)
    write_text(folder / "report.html", _page(analysis, drawings))
    return folder / "report.html"


def _page(analysis: Analysis, drawings: list[Drawing]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rlx.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["interval"] = tables.interval
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template("page.html").render(
        report=analysis,
        names=analysis.names,
        title=", ".join(metric.name for metric in analysis.metrics),
        drawings=drawings,
        cells=tables.cells,
        env_lines=tables.env_lines(analysis),
        statistics=tables.STATISTICS,
        videos=_videos(analysis),
        differing=differing([group.setting for group in analysis.groups]),
    )


def _videos(analysis: Analysis) -> dict[Path, bytes]:
    """As many as fit, those of each env's best settings first."""
    ranked = [(rank, row.video) for s in analysis.sections for rank, row in enumerate(s.rows)]
    videos, room = {}, VIDEO_BYTES
    for _, path in sorted(ranked, key=lambda pair: pair[0]):
        if path is not None and (size := path.stat().st_size) <= room:
            videos[path], room = path.read_bytes(), room - size
    return videos
