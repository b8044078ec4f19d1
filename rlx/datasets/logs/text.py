"""Reading CSV and TSV files, as people save them."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rlx.datasets.logs.log import Log
from rlx.datasets.logs.roles import Names, recognized, resolved
from rlx.datasets.logs.tables import spooled
from rlx.errors import DataError

DELIMITERS = ",;\t|"
TITLE_LINES = 100
BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class Layout:
    path: Path
    encoding: str
    delimiter: str
    header: list[str]
    header_line: int  # from 1

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with its line. It is slow, and serves messages."""
        with self.path.open(encoding=self.encoding, newline="") as file:
            rows = csv.reader(islice(file, self.header_line, None), delimiter=self.delimiter)
            for row in rows:
                if "".join(row).strip():
                    yield self.header_line + rows.line_num, row

    def place(self, row: int) -> str:
        return f"line {next(islice(self.lines(), row, None))[0]}"


def read_text(
    path: Path, given: Names, folder: Path, decimal: str | None, encoding: str
) -> list[Log]:
    try:
        layout = _layout(path, given, encoding)
        names = resolved(given, layout.header, str(path))
        batches = _batches(layout, names)
        return [spooled(path, layout.header, names, batches, layout.place, folder, decimal)]
    except UnicodeError:
        raise DataError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
            "--encoding utf-16 or --encoding cp1252."
        ) from None


def _layout(path: Path, given: Names, encoding: str) -> Layout:
    """The header is the line with the most names that are looked for, or else with most cells."""
    with path.open(encoding=encoding, newline="") as file:
        lines = list(islice(iter(partial(file.readline, BLOCK_BYTES), ""), TITLE_LINES))
    if not "".join(lines).strip():
        raise DataError(f"{path} is empty.")
    layouts = [
        Layout(path, encoding, delimiter, [cell.strip() for cell in cells], number)
        for number, line in enumerate(lines, 1)
        for delimiter in DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    return max(layouts, key=lambda each: (recognized(given, each.header), len(each.header)))


def _batches(layout: Layout, names: Names) -> Iterator[Any]:
    """Every cell as text, and without the blank rows."""
    header, blank = layout.header, f" \t{layout.delimiter}"
    options = {
        "read_options": pyarrow.csv.ReadOptions(
            block_size=BLOCK_BYTES,
            skip_rows=layout.header_line,
            column_names=header,
            encoding="utf8" if layout.encoding == "utf-8-sig" else layout.encoding,
        ),
        "parse_options": pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
        ),
        "convert_options": pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(header, pa.string())
        ),
    }
    numeric = {name for field, own in names.items() if field != ("episode",) for name in own}
    free_text = [number for number, name in enumerate(header) if name not in numeric]
    try:
        with pa.OSFile(str(layout.path)) as file:
            for batch in pyarrow.csv.open_csv(file, **options):
                yield (batch := _without_blank_rows(batch))
                for number in free_text:
                    _refuse_swallowed_rows(layout, batch.column(number))
    except pa.ArrowInvalid as error:
        for line, cells in layout.lines():
            if len(cells) != len(header):
                commas = layout.delimiter == "," and len(cells) > len(header)
                hint = " A number with a comma needs quotes, or semicolons between cells." * commas
                raise DataError(
                    f"In {layout.path}, line {line} has {len(cells)} cells, but the header in line "
                    f"{layout.header_line} has {len(header)}.{hint}"
                ) from None
        if next(layout.lines(), None):
            raise DataError(f"{layout.path} cannot be read: {error}") from None


def _refuse_swallowed_rows(layout: Layout, column: Any) -> None:
    """A quote that is never closed makes one cell of the lines that follow."""
    for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
        if cell.count(layout.delimiter) >= len(layout.header) - 1:
            raise DataError(
                f"In {layout.path}, the quote before {cell.splitlines()[0][:40]!r} is not closed "
                "in its line, and takes in other rows. Remove it, or write it twice within quotes."
            )


def _without_blank_rows(batch: Any) -> Any:
    blank = pa.scalar(True)
    for column in batch.columns:
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(blank).as_py():
            return batch
    return batch.filter(pc.invert(blank))
