"""Finding a CSV file's separator and header, from its first lines alone.

The plain reading wins: the first row is the header, unless it cannot be. Where two readings are
both likely, the error names the option that chooses one.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

from turbine.formats.csv.sample import Row, Sample
from turbine.formats.files import FileError
from turbine.formats.source import ReadOptions

SEPARATORS = ",\t;|"
NO_SEPARATOR = "\x1f"  # for a file of one column, in which no usual character parts cells

_IN_PLAIN_TEXT = ";|"  # which writers do not quote in a file of one column
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 1 << 20
_MOST_TITLE_ROWS = 12  # besides comments
_EXCEL_HINT = re.compile(r'sep=([^"\r\n\x00\x80-\U0010ffff])[\r\n]+', re.IGNORECASE)
_NUMBER_WITH_COMMA = re.compile(r"[-+]?\d[\d.]*(,\d+)+(\.\d+)?")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    lines_above_rows: int
    is_padded: bool = False  # with a space after each separator
    is_all_quoted: bool = False  # so that quotes round nothing do not make it a value


def find_layout(text: TextIO, options: ReadOptions) -> Layout | None:
    """None if the file has only empty lines."""
    skipped = sum(1 for _ in itertools.islice(text, options.skip_rows or 0))
    lines = list(_first_lines(text))
    separator, is_whole_file = options.separator, not text.read(1)
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
        separator, lines, skipped = separator or hint[1], lines[1:], skipped + 1

    def split(separator: str) -> Sample:
        return Sample.split(lines, separator, is_whole_file=is_whole_file)

    samples = [sample for sample in map(split, separator or SEPARATORS) if sample.rows]
    if not samples:
        return None
    table = _choose_table(samples, options, is_separator_known=separator is not None)
    table = table or split(separator or NO_SEPARATOR)
    header = table.header
    if options.header is False:
        return Layout(table.separator, _unique([""] * header.width), skipped, header.is_padded)
    if options.header is None and table.value_in_header and not table.named_columns:
        raise FileError(
            f"line {skipped + header.start + 1} may be a header or a row, as it has "
            f"{table.value_in_header!r}; give header=True or header=False (--header, --no-header)"
        )
    is_all_quoted = header.text == table.separator.join(f'"{cell}"' for cell in header.cells)
    names = _unique([name.strip('"') if header.is_padded else name for name in header.names])
    return Layout(table.separator, names, skipped + header.end, header.is_padded, is_all_quoted)


def _first_lines(text: TextIO) -> Iterator[str]:
    count = characters = 0
    for line in text:
        yield line
        count += not (line.startswith("#") or line.isspace())
        characters += len(line)
        if count == _SAMPLE_LINES or characters > _SAMPLE_CHARACTERS:
            return


def _choose_table(
    samples: list[Sample], options: ReadOptions, *, is_separator_known: bool
) -> Sample | None:
    """The rows from the header on, or None if the file has one column."""
    split = [sample for sample in samples if sample.header.width > 1]
    if well_formed := [sample for sample in split if not sample.ragged_rows]:
        samples = split = [_with_the_separator(well_formed)]
    if options.skip_rows is None:
        if options.header is not False:
            titled = [t for s in samples if (t := _below_title(s, is_separator_known))]
            if titled:
                return _least_ragged(titled)
        for sample in split or samples:
            _refuse_possible_title(sample)
    return _least_ragged(split) if split else None


def _least_ragged(samples: list[Sample]) -> Sample:
    """If it has a ragged row, reading that will give the error."""

    def rank(sample: Sample) -> tuple[int, int]:
        return sample.ragged_rows, sample.header.start

    best = min(map(rank, samples))
    return _with_the_separator([sample for sample in samples if rank(sample) == best])


def _with_the_separator(samples: list[Sample]) -> Sample:
    """The one whose separator is no part of a name, among some that fit the rows equally well."""
    samples = [sample for sample in samples if not sample.has_stray_quotes] or samples
    samples = [sample for sample in samples if sample.separator == "\t"] or samples
    first, *others = [sample for sample in samples if not sample.header.is_padded] or samples
    if others:
        raise FileError(
            f"its separator could be {first.separator!r} or {others[0].separator!r}; "
            "give separator= (--separator)"
        )
    return first


def _below_title(sample: Sample, is_separator_known: bool) -> Sample | None:
    """The table that starts below some rows which cannot be its header."""
    may_be_text = sample.separator in _IN_PLAIN_TEXT and not is_separator_known
    title_rows = 0
    for position, row in enumerate(sample.rows[:-1], 1):
        title_rows += not row.cells[0].startswith("#")
        if title_rows > _MOST_TITLE_ROWS:
            break
        title = Sample(sample.separator, sample.rows[:position])
        table = sample.starting_at(position)
        if _could_be_title(title, table) and _is_surely_title(title.rows, table, may_be_text):
            return table
    return None


def _could_be_title(title: Sample, table: Sample) -> bool:
    header = table.header
    in_line = [row for row in title.rows if row.width == header.width]
    return (
        header.filled > 1
        and table.ragged_rows <= len(table.body)
        and all(row.filled < header.filled for row in in_line)
        and not (title.header in in_line and title.header.filled * 2 > header.width)
        and not table.value_in_header
        and not (len(title.body) > 1 and title.named_columns)  # which is a table itself
    )


def _is_surely_title(title: Sequence[Row], table: Sample, may_be_text: bool) -> bool:
    header, last = table.header, title[-1]
    has_gap = last.end < header.start and all(row.start == header.end for row in table.rows[1:2])
    is_set_apart = has_gap or (last.cells[0].startswith("#") and last.width != header.width)
    # Right above the rows, a header of nearly their width more likely has a name missing.
    phrases = sum(not cell.startswith(" ") for cell in last.cells)
    is_near_width = last.width != header.width and phrases > max(1, header.width - 2)
    if is_near_width and not is_set_apart:
        return False
    if last.width == header.width:
        return is_set_apart or any(not last.names[column] for column in table.named_columns)
    if table.body and table.named_columns:
        return True
    # With text in every column, the file may just be lines of text.
    if header.is_padded or ((may_be_text or not is_set_apart) and len(table.body) < len(title)):
        return False
    return is_set_apart or (not may_be_text and header.width > 2 and last.width == 1)


def _refuse_possible_title(sample: Sample) -> None:
    """Refuse a first row of one name, if the rows below it look like a table of their own."""
    first, below = sample.header, sample.rows[1:]
    if first.filled > 1 or not first.names[0]:
        return
    if first.width > 1:
        is_table = any(
            row.filled == row.width == first.width and not Sample("", [row]).value_in_header
            for row in below[:_MOST_TITLE_ROWS]
        )
    else:
        is_table = _are_rows_of_a_table(sample)
    if is_table:
        raise FileError(
            f"{first.names[0][:100]!r} may be a title, or the name of a column; "
            "give skip_rows= (--skip-rows) for the number of lines above the header, which may be 0"
        )


def _are_rows_of_a_table(sample: Sample) -> bool:
    """Whether the lines below a lone name split evenly, and not as sentences or numbers do."""
    start = next((n for n, row in enumerate(sample.rows) if row.width > 1), None)
    if start is None:
        return False
    table = sample.starting_at(start)
    is_even = not table.ragged_rows or sample.separator not in _IN_PLAIN_TEXT
    is_most = len(table.body) + 1 > start - 1 + table.ragged_rows
    has_gap = sample.rows[start - 1].end < table.header.start
    are_numbers = all(_NUMBER_WITH_COMMA.fullmatch(row.text) for row in (table.header, *table.body))
    return is_even and is_most and not are_numbers and (has_gap or not table.header.is_padded)


def _unique(names: list[str]) -> list[str]:
    """As in DuckDB, the third column is `column2` if it has no name, and a second `a` is `a_1`."""
    taken, unique = set(names), dict[str, None]()
    suffixes: dict[str, Iterator[int]] = {}
    for position, given in enumerate(names):
        name = stem = given or f"column{position}"
        while name in unique or (name != given and name in taken):
            name = f"{stem}_{next(suffixes.setdefault(stem, itertools.count(1)))}"
        unique[name] = None
    return list(unique)
