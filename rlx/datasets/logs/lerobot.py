"""Reading a LeRobot dataset: its tables, the images in their cells, and its videos."""

import io
import math
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from PIL import Image

from rlx.datasets.logs.frames import FRAMES_AT_ONCE, Size, resized
from rlx.datasets.logs.lerobot_layout import Layout
from rlx.datasets.logs.log import Array, Log, Spool
from rlx.datasets.logs.numbers import NotANumber
from rlx.datasets.logs.roles import USUAL, Names, resolved
from rlx.datasets.logs.tables import numbers_of
from rlx.errors import ConfigError, DataError, install_hint
from rlx.util.progress import Progress, size_text

PLACE = ("episode_index", "frame_index", "timestamp")
BOOKKEEPING = (*PLACE, "index", "task_index")
FLAT_ROLES = {"reward": "next.reward", "terminated": "next.done", "truncated": "next.truncated"}
PICTURES, ROWS_AT_ONCE = ("video", "image"), 4096
TOLERANCE = 0.4  # of the time between two frames, so that at most one can match


def read_lerobot(root: Path, given: Names, folder: Path, size: Size | None) -> list[Log]:
    layout = Layout(root)
    header = [name for name in layout.dtypes if name not in BOOKKEEPING]
    names = resolved(_usual_roles(layout, given) | given, header, str(root))
    used = list(dict.fromkeys(name for own in names.values() for name in own))
    pictures = [name for name in used if layout.dtypes[name] in PICTURES]
    if joined := [own for own in names.values() if len(own) > 1 and set(own) & set(pictures)]:
        raise ConfigError(
            f"Give each camera of {','.join(joined[0])} a leaf: observation.KEY=NAME."
        )
    _require_files(layout, used)
    _require_room(layout, pictures, size, folder)

    log = Log(str(root), names, {}, str, [name for name in header if name not in used])
    ids, total = list[Array](), sum(episode.length for episode in layout.episodes.values())
    with closing(Cameras(layout, size)) as cameras, Progress("Reading", total, "steps") as progress:
        done = 0
        for table, rows in _rows(layout, used, FRAMES_AT_ONCE if pictures else ROWS_AT_ONCE):
            columns = {
                name: cameras.frames(name, rows, table)
                if name in pictures
                else _numbers(name, rows, table)
                for name in used
            }
            for field, own in names.items():
                parts = [columns[name] for name in own]
                block = (
                    parts[0] if len(own) == 1 else np.hstack([x.reshape(len(x), -1) for x in parts])
                )
                log.fields.setdefault(field, Spool(folder, own, block)).append(block)
            ids.append(rows["episode_index"].to_numpy().astype(np.int32))
            progress.update(done := done + len(rows))
    log.ids = episodes = np.concatenate(ids)
    log.place = lambda row: (
        f"episode {episodes[row]}, frame {(episodes[:row] == episodes[row]).sum()}"
    )
    log.is_demonstration = True
    return [log]


class Cameras:
    """The frames of a table's rows. Each camera has one video open at a time."""

    def __init__(self, layout: Layout, size: Size | None) -> None:
        self._layout, self._size, self._videos = layout, size, dict[str, Any]()

    def frames(self, name: str, rows: Any, table: Path) -> Array:
        episodes, numbers, times = (rows[column].to_pylist() for column in PLACE)
        if name in self._layout.videos:
            frames = map(self._filmed, [name] * len(rows), episodes, numbers, times)
        else:
            places = (
                f"{table}, episode {e}, frame {n}" for e, n in zip(episodes, numbers, strict=True)
            )
            frames = map(_decoded, [name] * len(rows), rows[name].to_pylist(), places)
        small = [resized(frame, self._size) for frame in frames]
        if len({frame.shape for frame in small}) > 1:
            raise DataError(f"In {table}, the frames of {name} differ in size. Add --resize.")
        return np.stack(small)

    def close(self) -> None:
        for video in self._videos.values():
            video.close()

    def _filmed(self, name: str, episode: int, number: int, time: float) -> Array:
        from rlx.datasets.logs.video import Video

        clip, tolerance = self._layout.episodes[episode].clips[name], TOLERANCE / self._layout.fps
        if name in self._videos and self._videos[name].path != clip.path:
            self._videos.pop(name).close()
        if name not in self._videos:
            self._videos[name] = Video(clip.path, tolerance)
        # Past the clip's end would come the frames of the next episode.
        is_within = 0 <= time < clip.stop - clip.start - tolerance
        frame: Array | None = self._videos[name].at(clip.start + time) if is_within else None
        if frame is None:
            raise DataError(
                f"{clip.path} has too few frames: it lacks frame {number} of episode {episode}, at "
                f"{clip.start + time:.3f} s. To leave that camera out, name the others in --map."
            )
        return frame


def _usual_roles(layout: Layout, given: Names) -> Names:
    """For the roles that the user has left out. `observation.images.top` is images/top."""
    names = [name for name, dtype in layout.dtypes.items() if dtype not in ("string", "language")]
    # Where there is `action`, such as `action.gripper` repeats a part of it.
    whole = [n for n in names if not any(n.startswith(f"{other}.") for other in names)]
    usual: Names = {}
    for role in (role for role in USUAL if all(field[0] != role for field in given)):
        if role in ("observation", "action"):
            usual |= {tuple(n.split(".")): [n] for n in whole if n.split(".")[0] == role}
        else:
            usual[role,] = [name for name in names if name in (FLAT_ROLES.get(role), role)][:1]
    if given.get(("episode",)):
        raise ConfigError("A LeRobot dataset says itself where episodes end. Leave out episode=.")
    return usual


def _require_files(layout: Layout, used: list[str]) -> None:
    """Before any is decoded, which may take long."""
    videos = [name for name in used if name in layout.videos]
    if videos and find_spec("av") is None:
        raise ConfigError(f"LeRobot's videos need PyAV. {install_hint('lerobot')}")
    for path in dict.fromkeys(
        path
        for episode in layout.episodes.values()
        for path in (episode.table, *(episode.clips[name].path for name in videos))
    ):
        layout.require(path)


def _require_room(layout: Layout, pictures: list[str], size: Size | None, folder: Path) -> None:
    """Frames are stored without loss, and stand on the disk twice while they are imported."""
    step = sum(3 * math.prod(size) if size else math.prod(layout.shapes[name]) for name in pictures)
    needed = 2 * step * sum(episode.length for episode in layout.episodes.values())
    if needed > (free := shutil.disk_usage(folder).free):
        raise DataError(
            f"Importing the frames of {layout.root} takes {size_text(needed)}, but the disk has "
            f"{size_text(free)} free. Shrink them with --resize, or pick cameras with --map."
        )


def _rows(layout: Layout, used: list[str], count: int) -> Iterator[tuple[Path, Any]]:
    """Each table's rows, which must be the frames that `meta` lists, in their order."""
    columns, seen = [*PLACE, *(name for name in used if name not in layout.videos)], Counter[int]()
    for path in dict.fromkeys(episode.table for episode in layout.episodes.values()):
        try:
            with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
                if lacking := [name for name in columns if name not in file.schema_arrow.names]:
                    raise DataError(f"{path} lacks the column {lacking[0]}.")
                for rows in filter(len, file.iter_batches(count, columns=columns)):
                    for episode, frame in zip(
                        *(rows[c].to_pylist() for c in PLACE[:2]), strict=True
                    ):
                        if episode not in layout.episodes or frame != seen[episode]:
                            raise DataError(
                                f"In {path}, frame {frame} of episode {episode} is out of order, "
                                "follows a gap, or is not listed in meta."
                            )
                        seen[episode] += 1
                    yield path, rows
        except pa.ArrowException as error:
            raise DataError(f"{path} cannot be read: {error}") from None
    for number, episode in layout.episodes.items():
        if seen[number] != episode.length:
            raise DataError(
                f"{episode.table} has {seen[number]} frames of episode {number}, but meta lists "
                f"{episode.length}."
            )


def _numbers(name: str, rows: Any, table: Path) -> Array:
    try:
        return numbers_of(rows[name], None)
    except NotANumber as error:
        episode, frame = (rows[column][int(error.row)] for column in PLACE[:2])
        raise DataError(
            f"In {table}, episode {episode}, frame {frame}: {name} {error.what}."
        ) from None


def _decoded(name: str, cell: dict[str, Any] | None, place: str) -> Array:
    try:
        image = Image.open(io.BytesIO(cell["bytes"] if cell else b""), formats=["PNG", "JPEG"])
        if image.mode.startswith(("I", "F")):  # such as depth, which a byte would cut off
            return np.asarray(image, np.float32)[..., None]
        return np.asarray(image.convert("RGB"))
    except (OSError, TypeError, KeyError):
        raise DataError(f"In {place}: {name} holds no PNG or JPEG image.") from None
