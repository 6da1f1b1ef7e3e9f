"""Detects a CSV file's separator and header from its first lines.

The simplest interpretation wins: the first row is the header, unless it cannot be. Where two
interpretations are both likely, the error names the option that chooses between them.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from turbine.formats.csv.sample import Sample, split_rows
from turbine.formats.csv.titles import refuse_possible_title, table_below_title
from turbine.formats.files import FileError
from turbine.formats.source import ReadOptions

SEPARATORS = ",\t;|"
NO_SEPARATOR = "\x1f"  # the separator for a file of one column, as it does not occur in text

# These separators may also be ordinary text, as writers do not quote them in a file of one column.
_IN_PLAIN_TEXT = ";|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 1 << 20
# A first line such as `sep=;`, which tells Excel the separator.
_EXCEL_HINT = re.compile(r'sep=([^"\r\n\x00\x80-\U0010ffff])[\r\n]+', re.IGNORECASE)
# A number such as 1,5, whose comma cannot be a thousands separator.
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d.]*,(\d\d?|\d{4,})")


class CsvLayout(NamedTuple):
    """How a CSV file is written: its separator, its column names and where its rows start."""

    separator: str
    names: list[str]
    lines_above_rows: int
    is_padded: bool  # whether a space follows each separator
    has_decimal_commas: bool  # whether decimal commas are likely, so that 1.234 may mean 1234
    # Whether every cell is quoted, so that a row of empty quotes is an empty row.
    is_all_quoted: bool = False


def find_layout(text: TextIO, options: ReadOptions) -> CsvLayout | None:
    """Detect the layout of a file, or return None if it has only empty lines."""
    skipped = sum(1 for _ in itertools.islice(text, options.skip_rows or 0))
    lines = list(_first_lines(text))
    separator, is_whole_file = options.separator, not text.read(1)
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
        separator, lines, skipped = separator or hint[1], lines[1:], skipped + 1

    def split(by: str) -> Sample:
        may_be_text = separator is None and by in _IN_PLAIN_TEXT
        return Sample(by, split_rows(lines, by, is_whole_file=is_whole_file), may_be_text)

    present = [each for each in SEPARATORS if any(each in line for line in lines)]
    samples = [sample for sample in map(split, separator or present or NO_SEPARATOR) if sample.rows]
    if not samples:
        return None
    table = _choose_table(samples, options) or split(separator or NO_SEPARATOR)
    header = table.header
    if header.end > header.start + 1 and table.has_stray_quotes:
        raise FileError(f"line {skipped + header.start + 1}: a quote is left open")
    has_decimal_commas = table.separator == ";" or any(
        _DECIMAL_COMMA.fullmatch(cell)
        for row in table.rows
        if "," in "".join(row.names)
        for cell in row.names
        if "," in cell
    )
    is_padded = (header.is_padded or header.is_padding_skipped) and table.separator != " "
    layout = CsvLayout(table.separator, [], skipped, is_padded, has_decimal_commas)
    if options.header is False:
        return layout._replace(names=_unique_names([""] * header.width))
    if options.header is None and table.value_in_header and not table.named_columns:
        raise FileError(
            f"line {skipped + header.start + 1} may be a header or a row, as it has "
            f"{table.value_in_header!r}; give header=True or header=False (--header, --no-header)"
        )
    is_all_quoted = header.text == table.separator.join(f'"{cell}"' for cell in header.cells)
    names = _unique_names([name.strip('"') if header.is_padded else name for name in header.names])
    return layout._replace(
        names=names, lines_above_rows=skipped + header.end, is_all_quoted=is_all_quoted
    )


def _first_lines(text: TextIO) -> Iterator[str]:
    """Yield the lines to sample. Comments and blank lines do not count toward `_SAMPLE_LINES`."""
    count = characters = 0
    for line in text:
        yield line
        count += not (line.startswith("#") or line.isspace())
        characters += len(line)
        if count == _SAMPLE_LINES or characters > _SAMPLE_CHARACTERS:
            return


def _choose_table(samples: list[Sample], options: ReadOptions) -> Sample | None:
    """Return the rows from the header on, or None if the file has one column."""
    split = [sample for sample in samples if sample.header.width > 1]
    if well_formed := [sample for sample in split if not sample.ragged_rows]:
        samples = split = [_choose_separator(well_formed)]
    if options.skip_rows is None:
        titled = list(filter(None, map(table_below_title, samples)))
        if titled and options.header is not False:
            return _least_ragged(titled)
        for sample in split or samples:
            refuse_possible_title(sample)
    return _least_ragged(split) if split else None


def _least_ragged(samples: list[Sample]) -> Sample:
    """Return the sample with the fewest rows of the wrong width. Reading will report those."""

    def rank(sample: Sample) -> tuple[int, int]:
        return sample.ragged_rows, sample.header.start

    best = min(map(rank, samples))
    return _choose_separator([sample for sample in samples if rank(sample) == best])


def _choose_separator(samples: list[Sample]) -> Sample:
    """Among samples that fit equally well, return the one whose separator is not part of a name."""
    samples = [sample for sample in samples if not sample.has_stray_quotes] or samples
    samples = [sample for sample in samples if sample.separator == "\t"] or samples
    first, *others = [sample for sample in samples if not sample.header.is_padded] or samples
    if others:
        raise FileError(
            f"its separator could be {first.separator!r} or {others[0].separator!r}; "
            "give separator= (--separator)"
        )
    return first


def _unique_names(names: list[str]) -> list[str]:
    """Fill in missing names and number repeated ones, as DuckDB does.

    The third column is `column2` if it has no name, and a second `a` is `a_1`.
    """
    taken, unique = set(names), dict[str, None]()
    suffixes: dict[str, Iterator[int]] = {}
    for position, given in enumerate(names):
        name = stem = given or f"column{position}"
        while name in unique or (name != given and name in taken):
            name = f"{stem}_{next(suffixes.setdefault(stem, itertools.count(1)))}"
        unique[name] = None
    return list(unique)
