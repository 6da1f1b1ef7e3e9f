"""Labels published rows with where they came from, so that event time survives another topic.

A topic that Turbine writes mixes the rows of its input's partitions, so it is not in time order.
Each message therefore carries its *origin*: the path of partitions that it came through. A window
that reads the topic waits for every origin as it does for a partition. Each step of the path is an
index and a number of *siblings*, such as a partition and the number of partitions in its topic.
"""

import functools
import itertools
import re
import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turbine.arrow import arrays
from turbine.formats.json.writing import as_lines
from turbine.runtime.group_state import Numbers
from turbine.windowing.watermark import UNKNOWN_ORIGIN, Origin

HEADER = "turbine"  # the name of the Kafka header that holds the origin
# A file has no headers, so there the origin is the last field of the line.
_FIELD = b',"_kafka_origin":"'
# A *label* is an encoded origin on a message. Its header costs as much as the rest of writing the
# message. Messages with no key go to a partition in long runs, so only one in this many has one.
LABEL_EVERY = 32
# The longest that reading may be paused to keep it in time order. A downstream window would take an
# origin that is quiet for much longer to be idle.
MAX_HOLD_SECONDS = 10.0
# The origin of the rows that a callback returned for a revised result ends with this step.
REVISED: Origin = ((1, 0),)

_MAX_STEPS = 12  # this bounds an origin's length when topics feed each other in a cycle
# A window tracks every sibling, so an origin with more than this in all is ignored.
_MAX_SIBLINGS = 100_000
_ENCODED_ORIGIN = re.compile(rb"\d{1,10}/\d{1,6}(,\d{1,10}/\d{1,6})*")


@functools.lru_cache(maxsize=4096)
def encode(origin: Origin) -> bytes:
    """Return an origin as text, with `index/siblings` for each step, as in `b"0/4,2/3"`."""
    return ",".join(f"{index}/{count}" for index, count in origin[:_MAX_STEPS]).encode()


@functools.lru_cache(maxsize=4096)
def parse(text: bytes | None) -> Origin:
    """Decode an origin. Text that Turbine cannot have written gives the empty origin."""
    if not text or text.count(b",") >= _MAX_STEPS or not _ENCODED_ORIGIN.fullmatch(text):
        return ()
    steps = (step.partition(b"/") for step in text.split(b","))
    origin = tuple((int(index), int(count)) for index, _, count in steps)
    return origin if sum(count for _, count in origin) <= _MAX_SIBLINGS else ()


def of_writer(*names: str) -> Origin:
    """Return the first step of an origin, which identifies a writer and has no siblings.

    Its index is at least 2, because 0 and 1 mark `UNKNOWN_ORIGIN` and `REVISED`.
    """
    return ((2 + zlib.crc32("\0".join(names).encode()) % 10**6, 0),)


def is_revised(origin: Origin) -> bool:
    return origin[-1:] == REVISED


class OriginRun(NamedTuple):
    """A range of consecutive rows that have the same origin."""

    origin: Origin
    start: int
    stop: int


def label_interval(run: OriginRun, *, has_keys: bool) -> int:
    """Return n, where one in n of a run's messages is labelled, as well as the last.

    Messages with keys are scattered over the partitions, so each needs its own label. So do
    revisions, which a reader must never mistake for other messages.
    """
    is_short = run.stop - run.start <= 2 * LABEL_EVERY
    return 1 if has_keys or is_short or is_revised(run.origin) else LABEL_EVERY


class Origins(NamedTuple):
    """The origins of some messages, as the first offset and the origin of each run of them."""

    offsets: Numbers
    origins: list[Origin]

    @property
    def has_revisions(self) -> bool:
        return any(map(is_revised, self.origins))

    def runs(self, offsets: Numbers) -> list[OriginRun]:
        """Group rows into runs by origin, given the offset of the message that each came from."""
        places = (self.offsets.searchsorted(offsets, "right") - 1).clip(0)
        bounds = [0, *(np.flatnonzero(np.diff(places)) + 1).tolist(), len(places)]
        return [OriginRun(self.origins[places[a]], a, b) for a, b in itertools.pairwise(bounds)]


class _Span(NamedTuple):
    """A range of offsets whose first and last messages are labelled with the same origin."""

    first: int
    last: int
    origin: Origin


class OriginLabels:
    """Collects the labels on a partition's messages, and infers the origins of the others.

    The writer labelled at least one in `every` messages.
    """

    def __init__(self, every: int = LABEL_EVERY) -> None:
        self._every = every
        self._spans: list[_Span] = []

    def add(self, first: int, last: int, label: bytes) -> None:
        """Record that the messages from one offset to another have the origin in this label."""
        if origin := parse(label):
            before = self._spans[-1] if self._spans else None
            if before and before.origin == origin and first - before.last <= self._every:
                first = self._spans.pop().first
            self._spans.append(_Span(first, last, origin))

    def take(self, offsets: Numbers) -> Origins | None:
        """Return the origins of the messages at these offsets, and forget their labels.

        An unlabelled message next to a span may or may not belong to it, so its origin is unknown.
        """
        if not self._spans:
            return None
        starts: dict[int, Origin] = {}
        done, end = int(offsets[0]) - 1, int(offsets[-1])
        for first, last, origin in [*self._spans, (end + 1, end + 1, ())]:
            if done < min(first - 1, end):
                starts[done + 1] = UNKNOWN_ORIGIN if first - done < 2 * self._every else ()
            if first > end:
                break
            starts[first], done = origin, last
        self._spans = [span for span in self._spans if span.last > end]
        return Origins(np.array(list(starts)), list(starts.values()))


def labelled_lines(objects: pa.LargeBinaryArray, origin: Origin) -> pa.Buffer:
    """Return JSON objects as lines, each with the origin as its last field."""
    return as_lines(pc.binary_slice(objects, 0, -1), _FIELD + encode(origin) + b'"}\n')


def split_lines(lines: pa.Array, offsets: Numbers) -> tuple[pa.Array, Origins | None]:
    """Return some lines with their origin fields removed, and the origins that those held."""
    parts = pc.split_pattern(lines, _FIELD, max_splits=1, reverse=True)
    if len(parts.values) == len(lines):
        return lines, None
    # Few lines differ in what follows the field's name, so each ending is matched only once.
    bounds = parts.offsets.to_numpy()
    lasts = arrays.from_numbers(bounds[1:] - 1, np.diff(bounds) > 1)
    endings = parts.values.take(lasts).dictionary_encode(null_encoding="encode")
    found = [
        re.fullmatch(rb'([\d/,]+)"}\s*', each or b"") for each in endings.dictionary.to_pylist()
    ]
    numbers, labels = endings.indices.to_numpy(), OriginLabels(every=1)
    for start, stop in itertools.pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)), None]):
        if match := found[numbers[start]]:
            run = offsets[start:stop]
            labels.add(int(run[0]), int(run[-1]), match[1])
    heads, has_origin = parts.values.take(bounds[:-1]), np.array(list(map(bool, found)))[numbers]
    closing, nothing = (pa.scalar(text, lines.type) for text in (b"}", b""))
    bare = pc.binary_join_element_wise(heads, closing, nothing)
    return pc.if_else(has_origin, bare, lines), labels.take(offsets)
