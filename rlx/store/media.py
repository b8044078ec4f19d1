"""A run's `media/`: the histograms and images that its updates log."""

import io
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import PIL.Image

from rlx.learner.media import Histogram, Image, Media
from rlx.learner.scalars import Scalars
from rlx.util.files import write_bytes, write_json, writing

FORMAT = 1
KINDS = {"histogram": Histogram, "image": Image}


class MediaFiles:
    """It holds the latest of each name until the next row is written."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._latest = folder, dict[str, Media]()

    def taken_from(self, logged: Scalars) -> Scalars:
        """Gives the scalars that are left."""
        if not (media := {name: x for name, x in logged.items() if isinstance(x, Media)}):
            return logged
        self._latest |= media
        return {name: value for name, value in logged.items() if name not in media}

    def write(self, step: int) -> dict[str, Media]:
        latest, self._latest = self._latest, {}
        for name, media in latest.items():
            parts = (re.sub(r"^\.", "%2E", quote(part, " ")) for part in name.split("/"))
            with writing(folder := self._folder.joinpath(*parts)):
                folder.mkdir(parents=True, exist_ok=True)
            if isinstance(media, Histogram):
                counts, edges = (each.tolist() for each in media.counts_and_edges())
                content = {"format": FORMAT, "counts": counts, "edges": edges}
                write_json(folder / f"step_{step}.json", content)
            elif isinstance(media, Image):
                PIL.Image.fromarray(media.pixels()).save(png := io.BytesIO(), "png")
                write_bytes(folder / f"step_{step}.png", png.getvalue())
        return latest

    def state_dict(self) -> dict[str, Any]:
        return {
            name: ["image" if isinstance(media, Image) else "histogram", media.values]
            for name, media in self._latest.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._latest = {name: KINDS[kind](values) for name, (kind, values) in state.items()}
