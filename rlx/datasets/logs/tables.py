"""Reading a table's batches of rows, from Parquet or from text."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from rlx.datasets.logs.arrays import read_episodes
from rlx.datasets.logs.log import Array, Log, Spool
from rlx.datasets.logs.numbers import NotANumber, as_floats, has_decimal_point, is_text, parsed
from rlx.datasets.logs.roles import Names, marks_of, resolved
from rlx.errors import DataError

EPISODE = ("episode",)
BATCH_ROWS = 2**16


def read_parquet(path: Path, given: Names, folder: Path, decimal: str | None) -> list[Log]:
    with pyarrow.parquet.ParquetFile(path) as file:
        header = file.schema_arrow.names
        names = resolved(given, header, str(path))
        wanted = list({name for each in names.values() for name in each})
        batches = file.iter_batches(BATCH_ROWS, columns=wanted)
        return [spooled(path, header, names, batches, lambda row: f"row {row}", folder, decimal)]


def spooled(
    path: Path,
    header: Sequence[str],
    names: Names,
    batches: Iterable[Any],
    place: Callable[[int], str],
    folder: Path,
    decimal: str | None,
) -> Log:
    used = {name for each in names.values() for name in each}
    log = Log(str(path), names, {}, place, [name for name in header if name and name not in used])
    # Not ids, but a flag at each episode's first or last step.
    marks = names[EPISODE][0] if EPISODE in names and marks_of(names[EPISODE][0]) else None
    numbers, ids, done = dict[Any, int](), [], 0
    numeric = [name for field, own in names.items() if field != EPISODE for name in own]
    for batch in filter(len, batches):
        if decimal is None and any(has_decimal_point(batch[name]) for name in numeric):
            decimal = "."
        for field, own in names.items():
            parts = []
            for name in own:
                try:
                    column = batch[name]
                    parts.append(
                        _labels(column)
                        if field == EPISODE and not marks
                        else numbers_of(column, decimal)
                    )
                except NotANumber as error:
                    where = f"{path}, {place(done + error.row)}"
                    raise DataError(f"In {where}: {name} {error.what}.") from None
            if field == EPISODE and not marks:
                found = pc.binary_join_element_wise(*parts, "\0").dictionary_encode()
                own_numbers = [
                    numbers.setdefault(x, len(numbers)) for x in found.dictionary.tolist()
                ]
                ids.append(np.array(own_numbers, np.int32)[found.indices.to_numpy()])
                continue
            rows = (
                parts[0] if len(parts) == 1 else np.hstack([x.reshape(len(x), -1) for x in parts])
            )
            log.fields.setdefault(field, Spool(folder, own, rows)).append(rows)
        done += len(batch)
    if not done:
        raise DataError(f"{path} has no rows below its header.")
    log.ids = np.concatenate(ids) if ids else None
    if marks:
        read_episodes(log, marks, log.fields.pop(EPISODE).read(0, done).reshape(done, -1))
    return log


def _labels(column: Any) -> Any:
    text = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
    if (row := pc.index(pc.is_in(pc.utf8_lower(text), pa.array(["", "nan"])), True).as_py()) >= 0:
        raise NotANumber(row, "is empty, so the row belongs to no episode")
    return text


def numbers_of(column: Any, decimal: str | None) -> Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if hasattr(column.type, "value_type"):  # a list in each row
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if (odd := np.flatnonzero((lengths != lengths.max()) & (lengths > 0))).size:
            raise NotANumber(odd[0], f"has {lengths[odd[0]]} numbers, and others {lengths.max()}")
        values = numbers_of(column.flatten(), decimal)
        rows = np.full((len(column), lengths.max(), *values.shape[1:]), np.nan)
        if not rows.size:
            raise NotANumber(0, "is empty")
        rows[lengths > 0] = values.reshape(rows[lengths > 0].shape)
        return rows
    if is_text(column):
        return parsed(column, decimal)
    try:
        return as_floats(column)
    except pa.ArrowNotImplementedError:
        raise NotANumber(0, f"is a {column.type}, not a number") from None
