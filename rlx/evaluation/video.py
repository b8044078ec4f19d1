"""Writing an episode as an mp4."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio_ffmpeg
import numpy as np

from rlx.errors import CannotWrite, ConfigError, install_hint
from rlx.util.files import writing

MEND = "Set eval.video=false"


def rendered(env: gym.Env[Any, Any]) -> np.ndarray:
    try:
        frame = env.render()
    except gym.error.DependencyNotInstalled:
        raise ConfigError(f"eval.video needs pygame. {install_hint('render')}") from None
    except NotImplementedError:
        frame = None
    if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] != 3:
        raise ConfigError(f"eval.video needs an env that renders RGB frames. {MEND}.")
    return np.ascontiguousarray(frame, np.uint8)


@contextmanager
def filming(env: gym.Env[Any, Any], path: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that adds what the env shows now. The env must have been reset."""
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    partial = path.with_name(f".{path.stem}.partial.mp4")
    height, width, _ = (first := rendered(env)).shape
    writer = imageio_ffmpeg.write_frames(
        str(partial),
        (width, height),
        fps=env.metadata.get("render_fps") or 30,
        macro_block_size=2,
        ffmpeg_log_level="error",
        output_params=["-preset", "veryfast"],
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
        yield lambda: send(rendered(env))
        with writing(path):
            writer.close()
            partial.replace(path)
    finally:
        writer.close()
        partial.unlink(missing_ok=True)
