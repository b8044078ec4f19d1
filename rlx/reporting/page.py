"""Writing a report's files, among them one page that needs no other."""

import base64
import re
from pathlib import Path

import jinja2

from rlx.reporting import tables
from rlx.reporting.analysis import Report
from rlx.reporting.figures import Drawing, draw
from rlx.util.config_keys import differing
from rlx.util.files import atomic_file, write_json, write_text, writing

VIDEO_BYTES = 40_000_000  # in all


def write(report: Report, folder: Path) -> Path:
    """Gives the page."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "table.json", tables.as_json(report))
    for name, text in (tables.as_csv(report) | {"table.tex": tables.as_latex(report)}).items():
        write_text(folder / name, text)
    drawings, taken = draw(report), set()
    for drawing in drawings:
        env = re.sub(r"[^A-Za-z0-9-]+", "_", drawing.env).strip("_")[:80]
        name = f"{drawing.kind}_{env}"
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        with atomic_file(folder / f"{name}.pdf") as file:
            file.write(drawing.pdf)
    write_text(folder / "report.html", _page(report, drawings))
    return folder / "report.html"


def _page(report: Report, drawings: list[Drawing]) -> str:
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
        report=report,
        drawings=drawings,
        cells=tables.cells,
        statistics=tables.STATISTICS,
        videos=_videos(report),
        differing=differing([group.setting for group in report.groups]),
    )


def _videos(report: Report) -> dict[Path, bytes]:
    """As many as fit, those of each env's best settings first."""
    ranked = [(rank, row.video) for s in report.sections for rank, row in enumerate(s.rows)]
    videos, room = {}, VIDEO_BYTES
    for _, path in sorted(ranked, key=lambda pair: pair[0]):
        if path is not None and (size := path.stat().st_size) <= room:
            videos[path], room = path.read_bytes(), room - size
    return videos
