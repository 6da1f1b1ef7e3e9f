"""Prints the table of `turbine.functions.text.grapheme_classes`, as the installed DuckDB has it.

Run it with `python -m tests.functions.grapheme_table` when DuckDB moves to a newer Unicode.
"""

import itertools
import textwrap

import duckdb

MEMBERS = {  # one code point of each class
    "OTHER": 0xE9,
    "CR": 0x0D,
    "LF": 0x0A,
    "CONTROL": 0x01,
    "PREPEND": 0x600,
    "SPACING_MARK": 0x903,
    "EXTEND": 0x301,
    "NON_JOINER": 0x200C,
    "LINKER": 0x94D,
    "JOINER": 0x200D,
    "CONSONANT": 0x915,
    "PICTOGRAPH": 0x1F600,
    "REGIONAL": 0x1F1E6,
    "LEADING": 0x1100,
    "VOWEL": 0x1161,
    "TRAILING": 0x11A8,
    "OPEN_SYLLABLE": 0xAC00,
}
# The numbers of graphemes in these texts, with a code point between each pair, tell its class.
CONTEXTS = [
    *(("é", after) for after in ("", "é", "\n", "\u0301", "\u1161", "\u11a8", "\u1100")),
    *((before, "") for before in ("é\r", "\u1100", "\u1161", "\u11a8", "\U0001f1e6")),
    ("😀", "😀"),
    ("😀", "\u200d😀"),
    ("😀\u200d", ""),
    ("\u0915", "\u0915"),
    ("\u0915\u094d", ""),
    ("\u0915\u094d", "\u0915"),
]
_RANGES = [(0, 0xAC01), (0xD7A4, 0xD800), (0xE000, 0x2_0000), (0xE_0000, 0xE_1000)]


def main():
    counts = ", ".join(f"length_grapheme('{a}' || chr(p::INT) || '{b}')" for a, b in CONTEXTS)
    points = " UNION ALL ".join(f"FROM range({first}, {end})" for first, end in _RANGES)
    rows = duckdb.sql(f"SELECT p, [{counts}] FROM ({points}) t(p) ORDER BY p").fetchall()
    signatures = {point: tuple(signature) for point, signature in rows}
    names = {signatures[point]: name for name, point in MEMBERS.items()}
    assert len(names) == len(MEMBERS) and set(signatures.values()) == set(names)
    for name in list(MEMBERS)[1:-1]:
        members = [point for point, signature in signatures.items() if names[signature] == name]
        runs = (
            list(run) for _, run in itertools.groupby(enumerate(members), lambda e: e[1] - e[0])
        )
        ranges = (f"{run[0][1]:X}" + f"-{run[-1][1]:X}" * (len(run) > 1) for run in runs)
        indents = {"initial_indent": " " * 8, "subsequent_indent": " " * 8}
        text = textwrap.fill(" ".join(ranges), 96, break_on_hyphens=False, **indents)
        print(
            f'    "{name}": """\n{text}""",'
            if len(text) > 70
            else f'    "{name}": "{text.strip()}",'
        )


if __name__ == "__main__":
    main()
