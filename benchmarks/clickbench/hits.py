"""Generates a table of page views with the columns, skew and order that ClickBench's has.

About as many values are distinct, or empty, as in the real table. One site is far busier than it is
there, so that the queries on it which skip thousands of groups still have rows.
"""

import functools
import hashlib
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROWS = 1_000_000
_ROWS_PER_GROUP = 125_000
_SORTED_BY = ["CounterID", "EventDate", "UserID", "EventTime", "WatchID"]
# The values that ClickBench's queries look for.
_BUSY_SITE, _KNOWN_USER = 62, 435090932899640449
_KNOWN_URL_HASH, _KNOWN_REFERER_HASH = 2868770270353813622, 3594120000172545465
# The columns that only `SELECT *` reads. With these, each type has as many as in the real table.
_OTHER_COLUMNS = {"int16": 37, "int32": 16, "int64": 2, "timestamp[us]": 2, "string": 23}
_LATIN, _CYRILLIC = "abcdefghiklmnoprstuvyz", "".join(map(chr, range(0x430, 0x450)))


@functools.cache
def parquet_file() -> Path:
    """Return the table's file, which is kept in the temporary folder until this module changes."""
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    path = Path(tempfile.gettempdir(), f"turbine-hits-{version}.parquet")
    if not path.exists():
        temporary = path.with_suffix(f".{os.getpid()}")
        pq.write_table(_Generator().table(), temporary, row_group_size=_ROWS_PER_GROUP)
        temporary.replace(path)
    return path


@functools.cache
def table() -> pa.Table:
    return pq.read_table(parquet_file()).combine_chunks()


def _joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, separator)


class _Generator:
    def __init__(self) -> None:
        self._random = np.random.default_rng(21)
        self._latin, self._cyrillic = self._words(_LATIN), self._words(_CYRILLIC)

    def _words(self, letters: str) -> pa.Array:
        rows = self._random.choice(list(letters), (20_000, 10))
        sizes = self._random.integers(3, 11, len(rows))
        return pa.array(["".join(row[:size]) for row, size in zip(rows, sizes, strict=True)])

    def _skewed(self, values: int, count: int = ROWS, power: float = 3) -> np.ndarray:
        """Return numbers below `values`. A greater power favours the small ones more."""
        return (values * self._random.random(count) ** power).astype(np.int64)

    def _chance(self, share: float, count: int = ROWS) -> np.ndarray:
        return self._random.random(count) < share

    def _identifiers(self, count: int) -> np.ndarray:
        return self._random.integers(1, 2**63, count)

    def _phrases(self, words: pa.Array, count: int, most: int, separator: str) -> pa.Array:
        sizes = self._random.integers(1, most + 1, count)
        offsets = np.concatenate([[0], sizes.cumsum()]).astype(np.int32)
        items = words.take(self._skewed(len(words), offsets[-1]))
        return pc.binary_join(pa.ListArray.from_arrays(offsets, items), separator)

    def _sometimes(self, text: pa.Array | str, share: float, count: int = ROWS) -> pa.Array:
        return pc.if_else(self._chance(share, count), text, "")

    def _urls(self, hosts: np.ndarray) -> pa.Array:
        count = len(hosts)
        return _joined(
            pc.if_else(self._chance(0.05, count), "https://", "http://"),
            self._sometimes("www.", 0.3, count),
            self._latin.take(hosts),
            ".example/",
            self._phrases(self._latin, count, 9, "/"),
            self._sometimes("?from=google", 0.002, count),
            self._sometimes("&via=www.google.example", 0.0005, count),
            self._sometimes(
                _joined("&q=", self._phrases(self._latin, count, 9, "%20")), 0.5, count
            ),
        )

    def _visitors(self, users: np.ndarray, count: int) -> dict[str, np.ndarray | pa.Array]:
        """Return the columns that depend only on the user."""
        ids, has_phone = self._identifiers(count), self._chance(0.056, count)
        ids[users[0]] = _KNOWN_USER
        addresses = self._random.integers(-(2**31) + 8, 2**31, count, np.int32)
        widths = np.array([1368, 1638, 1996, 1087, 1750, 1917, 1250, 508, 339, 2038], np.int16)
        models = self._latin.take(self._skewed(160, count, 12))
        columns = {
            "UserID": ids,
            "ClientIP": addresses[self._skewed(count, count, 1.3)],
            "RegionID": self._skewed(4000, count, 8).astype(np.int32),
            "ResolutionWidth": widths[self._skewed(len(widths), count, 2)],
            "MobilePhone": (self._skewed(40, count) * has_phone).astype(np.int16),
            "MobilePhoneModel": pc.if_else(has_phone, models, ""),
            "WindowClientWidth": self._random.integers(300, 1900, count, np.int16),
            "WindowClientHeight": self._random.integers(300, 1100, count, np.int16),
        }
        return {name: values.take(users) for name, values in columns.items()}

    def _pages(self, sites: np.ndarray) -> dict[str, np.ndarray | pa.Array]:
        """Return the columns about the page, which is one of its site's own."""
        visits = np.bincount(sites)
        own = (visits[sites] * 0.25 * self._random.random(ROWS) ** 4).astype(np.int64)
        own[(sites == _BUSY_SITE) & self._chance(0.2)] = 0
        keys, pages = np.unique(sites * ROWS + own, return_inverse=True)
        hashes = self._identifiers(len(keys))
        hashes[keys == _BUSY_SITE * ROWS] = _KNOWN_URL_HASH
        count = len(keys) // 2 + 1
        titles = _joined(
            self._phrases(self._cyrillic, count, 12, " "),
            self._sometimes(" - Google", 0.004, count),
        )
        return {
            "URL": pc.if_else(self._chance(0.001), "", self._urls(keys // ROWS).take(pages)),
            "URLHash": hashes[pages],
            "Title": self._sometimes(titles.take(pages // 2), 0.85),
        }

    def _arrivals(self) -> dict[str, np.ndarray | pa.Array]:
        """Return the columns about where the visitor came from."""
        referers, hashes = self._skewed(280_000, power=4), self._identifiers(280_000)
        hashes[0] = _KNOWN_REFERER_HASH
        urls = self._urls(self._skewed(20_000, 280_000, 8))
        is_search = self._chance(0.13)
        phrases = self._phrases(self._cyrillic, 130_000, 7, " ").take(self._skewed(130_000))
        sources = np.array([-1, 0, 1, 3, 2, 5, 6, 4], np.int16)
        return {
            "Referer": self._sometimes(urls.take(referers), 0.81),
            "RefererHash": hashes[referers],
            "SearchPhrase": pc.if_else(is_search, phrases, ""),
            "SearchEngineID": ((2 + self._skewed(90, power=12)) * is_search).astype(np.int16),
            "AdvEngineID": ((2 + self._skewed(18)) * self._chance(0.0063)).astype(np.int16),
            "TraficSourceID": sources[self._skewed(len(sources), power=2)],
        }

    def _others(self, times: np.ndarray) -> dict[str, np.ndarray | pa.Array]:
        columns = {}
        for kind, count in _OTHER_COLUMNS.items():
            for number in range(count):
                if kind == "string":
                    values = self._sometimes(self._latin.take(self._skewed(50)), 0.5**number)
                elif kind.startswith("int"):
                    distinct = 2 + (np.iinfo(kind).max // 2 >> number * 2)
                    values = self._skewed(distinct, power=6).astype(kind)
                else:
                    values = times + np.timedelta64(number + 1, "h")
                columns[f"Other{len(columns)}"] = values
        return columns

    def table(self) -> pa.Table:
        # A visit is some views by one user, of one site, within an hour.
        visits, users = self._skewed(ROWS // 4, power=1.5), ROWS // 3
        sites = 63 + self._skewed(6000, ROWS // 4, 5)
        sites[self._chance(0.12, len(sites))] = _BUSY_SITE
        starts = self._random.integers(0, 31 * 86_400 - 3600, len(sites))
        seconds = starts[visits] + self._random.integers(0, 3600, ROWS)
        times = np.datetime64("2013-07-01", "us") + seconds.astype("timedelta64[s]")
        shares = {"IsRefresh": 0.07, "DontCountHits": 0.1, "IsLink": 0.07, "IsDownload": 0.005}
        columns = {
            "WatchID": self._identifiers(ROWS),
            "EventTime": times,
            "EventDate": times.astype("datetime64[D]"),
            "CounterID": sites[visits].astype(np.int32),
            **self._visitors(self._skewed(users, len(sites), 1.3)[visits], users),
            **self._pages(sites[visits]),
            **self._arrivals(),
            **{name: self._chance(share).astype(np.int16) for name, share in shares.items()},
            **self._others(times),
        }
        return pa.table(columns).sort_by([(name, "ascending") for name in _SORTED_BY])
