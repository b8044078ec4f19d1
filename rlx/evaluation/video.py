"""Writing frames as an mp4 or a GIF."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio_ffmpeg
import numpy as np

from rlx.errors import CannotWrite, ConfigError, install_hint
from rlx.util.files import writing

# ffmpeg's options for each kind of file. Browsers slow a GIF down that has over 50 frames a second.
FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2, "output_params": ["-preset", "veryfast"]},
    ".gif": {
        "macro_block_size": 1,
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        # A palette for each frame, since one for all would hold every frame in memory.
        "output_params": [
            "-vf",
            "fps='min(source_fps,50)',split[a][b];[a]palettegen=stats_mode=single[palette];"
            "[b][palette]paletteuse=new=1",
        ],
    },
}
AddFrame = Callable[[np.ndarray], None]


def rendered(
    env: gym.Env[Any, Any], wanted_by: str = "eval.video", mend: str = "Set eval.video=false."
) -> np.ndarray:
    try:
        frame = env.render()
    except gym.error.DependencyNotInstalled:
        raise ConfigError(f"{wanted_by} needs pygame. {install_hint('render')}") from None
    except NotImplementedError:
        frame = None
    if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] != 3:
        raise ConfigError(f"{wanted_by} needs an env that renders RGB frames. {mend}")
    return np.ascontiguousarray(frame, np.uint8)


def frame_rate(env: gym.Env[Any, Any]) -> float:
    return float(env.metadata.get("render_fps") or 30)


@contextmanager
def filming(env: gym.Env[Any, Any], path: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that adds what the env shows now. The env must have been reset."""
    with video_file(path, rendered(env), frame_rate(env)) as add:
        yield lambda: add(rendered(env))


@contextmanager
def video_file(path: Path, first: np.ndarray, fps: float) -> Iterator[AddFrame]:
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    height, width, _ = first.shape
    options = FORMATS[path.suffix.lower()]
    writer = imageio_ffmpeg.write_frames(
        str(partial), (width, height), fps=fps, ffmpeg_log_level="error", **options
    )

    def send(frame: np.ndarray | None) -> None:
        try:
            writer.send(frame)
        except OSError as error:
            raise CannotWrite(
                f"{path} cannot be written: ffmpeg stopped. Is the disk full?"
            ) from error

    try:
        send(None)
        send(first)
        yield send
        with writing(path):
            writer.close()
            partial.replace(path)
    finally:
        writer.close()
        partial.unlink(missing_ok=True)
