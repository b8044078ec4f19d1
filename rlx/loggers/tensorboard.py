"""Logging to TensorBoard's event files, in the run's `tensorboard/`."""

import textwrap
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rlx.errors import ConfigError, install_hint
from rlx.learner.media import Histogram, Image, Media
from rlx.loggers.logger import Logger, Opening


class TensorBoard(Logger):
    def __init__(self) -> None:
        if find_spec("tensorboard") is None:
            raise ConfigError(
                f"logger=tensorboard needs TensorBoard. {install_hint('tensorboard')}"
            )
        self._writer: Any = None

    def start(self, run: Opening) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # What was logged after the checkpoint is hidden, since the resume logs it again.
        self._writer = SummaryWriter(
            run.folder / "tensorboard", purge_step=run.step + 1, flush_secs=10
        )
        config = yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True)
        self._writer.add_text("config", textwrap.indent(config, "    "), run.step)

    def log(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            if name != "step":
                self._writer.add_scalar(name, value, row["step"])

    def log_media(self, step: int, name: str, media: Media) -> None:
        if isinstance(media, Image):
            self._writer.add_image(name, media.pixels(), step, dataformats="HWC")
        elif isinstance(media, Histogram):
            counts, edges = media.counts_and_edges()
            finite = (numbers := media.numbers())[np.isfinite(numbers)]
            moments = len(finite), finite.sum(), np.square(finite).sum()
            buckets = edges[1:].tolist(), counts.tolist()
            self._writer.add_histogram_raw(name, edges[0], edges[-1], *moments, *buckets, step)

    def finish(self, result: dict[str, Any], video: Path | None, policy: list[Path]) -> None:
        if self._writer is not None:
            self._writer.close()
