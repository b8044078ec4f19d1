"""What a LeRobot dataset's `meta` folder says: its features, and where each episode is."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet

from rlx.errors import DataError
from rlx.util.files import read_json

INFO, VERSIONS = Path("meta", "info.json"), ("v2.0", "v2.1", "v3.0")
LFS_POINTER = b"version https://git-lfs"


class Clip(NamedTuple):
    """An episode's part of a video file, in seconds."""

    path: Path
    start: float = 0.0
    stop: float = float("inf")


@dataclass(frozen=True)
class Episode:
    length: int
    table: Path
    clips: dict[str, Clip]  # by feature


class Layout:
    def __init__(self, root: Path) -> None:
        self.root, self._info = root, read_json(root / INFO)
        if (version := self._info.get("codebase_version")) not in VERSIONS:
            raise DataError(
                f"{root / INFO} has the codebase_version {version!r}, and rlx reads "
                f"{', '.join(VERSIONS)}. LeRobot has scripts that convert between its versions."
            )
        try:
            self.fps, features = float(self._info["fps"]), self._info["features"]
            self.dtypes = {name: feature["dtype"] for name, feature in features.items()}
            self.shapes = {name: tuple(feature["shape"]) for name, feature in features.items()}
            self.videos = [name for name, dtype in self.dtypes.items() if dtype == "video"]
            self.episodes = self._shared_files() if version == "v3.0" else self._own_files()
        except (LookupError, TypeError, AttributeError) as error:
            raise DataError(f"In {root / 'meta'}, {error} is missing or malformed.") from None
        if (total := self._info.get("total_episodes")) not in (None, len(self.episodes)):
            raise DataError(
                f"{root / INFO} counts {total} episodes, but meta/episodes has "
                f"{len(self.episodes)}. Is the download or the recording complete?"
            )
        if not self.episodes or self.fps <= 0:
            raise DataError(f"{root} has no episodes, or no positive fps.")

    def require(self, path: Path) -> Path:
        if not path.is_file():
            raise DataError(f"{path} is missing. Is the download complete?")
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise DataError(f"{path} is only a Git LFS pointer. Run `git lfs pull` there.")
        return path

    def _own_files(self) -> dict[int, Episode]:
        """Version 2 has a table and a video for each episode."""
        lines = self.require(self.root / "meta" / "episodes.jsonl").read_text("utf-8-sig")
        episodes = {}
        for row in map(json.loads, filter(str.strip, lines.split("\n"))):
            number = row["episode_index"]
            keys = {"episode_index": number, "episode_chunk": number // self._info["chunks_size"]}
            clips = {k: Clip(self._path("video_path", video_key=k, **keys)) for k in self.videos}
            episodes[number] = Episode(row["length"], self._path("data_path", **keys), clips)
        return episodes

    def _shared_files(self) -> dict[int, Episode]:
        """Version 3 has many episodes in each file."""

        def file_of(row: dict[str, Any], part: str) -> dict[str, int]:
            return {key: row[f"{part}/{key}"] for key in ("chunk_index", "file_index")}

        episodes = {}
        for path in sorted(self.root.glob("meta/episodes/*/*.parquet")):
            with pyarrow.parquet.ParquetFile(self.require(path)) as file:
                columns = [n for n in file.schema_arrow.names if not n.startswith("stats/")]
                rows = file.read(columns).to_pylist()
            for row in rows:
                clips = {
                    key: Clip(
                        self._path("video_path", video_key=key, **file_of(row, f"videos/{key}")),
                        row[f"videos/{key}/from_timestamp"],
                        row[f"videos/{key}/to_timestamp"],
                    )
                    for key in self.videos
                }
                table = self._path("data_path", **file_of(row, "data"))
                episodes[row["episode_index"]] = Episode(row["length"], table, clips)
        return episodes

    def _path(self, template: str, **keys: Any) -> Path:
        path = Path(self._info[template].format(**keys))
        if path.is_absolute() or ".." in path.parts:
            raise DataError(f"In {self.root / INFO}, {template} leads out of the folder: {path}")
        return self.root / path
