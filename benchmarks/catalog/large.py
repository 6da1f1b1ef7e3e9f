"""The suite of each function and aggregate alone, on 65,536 rows, and of some on 4,000,000."""

import functools

from benchmarks.catalog import Inputs, contests_on, run_on
from benchmarks.catalog.samples import variants

_KINDS_OF_TEXT = "long", "nulls", "accents", "long accents", "long repeated"
_ENCODINGS = "large", "views", "dictionary"
INPUTS = Inputs(
    text=[*variants(65_536, *_KINDS_OF_TEXT, *_ENCODINGS), *variants(4_000_000)],
    other=[*variants(65_536, "nulls"), *variants(4_000_000, "nulls")],
)
contests = functools.partial(contests_on, INPUTS)
run = functools.partial(run_on, INPUTS)
