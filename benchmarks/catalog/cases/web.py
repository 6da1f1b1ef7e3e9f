"""Functions of URLs and IP addresses.

No peer has these, so each gets the quickest pattern, split or arithmetic that gives the same
results on this data. Those check far less: none would reject a malformed address, for example.
"""

import functools
import operator
import random
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog import samples
from benchmarks.catalog.case import Case
from turbine import functions as fn

_HOSTS = ["www.example.com", "example.org", "shop.example.net", "static.cdn.example.com", "a.test"]
_WORDS = ["blog", "images", "search", "api/v2", "products", "2026", "presentations", "a"]
_NAMES = ["page", "sort", "utm_source", "utm_medium", "lang", "session"]


def _urls(_: np.random.Generator, rows: int) -> pa.Array:
    """Return URLs of about 65 bytes. Some have a port or a fragment, and most have a query."""
    pick = random.Random(0)

    def url(row: int) -> str:
        host = pick.choice(_HOSTS) + ":8080" * (pick.random() < 0.05)
        path = "/".join([*pick.choices(_WORDS, k=pick.randint(1, 3)), str(row)])
        query = "&".join(f"{n}={pick.randrange(10**4)}" for n in pick.sample(_NAMES, row % 4))
        scheme, fragment = pick.choice(["https", "https", "http"]), "#top" * (pick.random() < 0.05)
        return f"{scheme}://{host}/{path}{'?' * bool(query)}{query}{fragment}"

    return pa.array(map(url, pick.sample(range(rows), rows)))


def _ipv4(draw: np.random.Generator, rows: int) -> pa.Array:
    octets = draw.integers(0, 256, (4, rows))
    octets[0] = np.where(draw.random(rows) < 0.3, draw.choice([10, 172, 192], rows), octets[0])
    return pc.binary_join_element_wise(*(pa.array(each).cast("str") for each in octets), ".")


def _ipv6(_: np.random.Generator, rows: int) -> pa.Array:
    pick = random.Random(0)

    def address(_: int) -> str:
        start = pick.choice(["2001:db8", "2a02:6b8", "2600:1f18", f"fd{pick.randrange(256):02x}:1"])
        groups = [f"{pick.randrange(1, 2**16):x}" for _ in range(6)]
        return ":".join([start, *pick.choice([groups, groups, [*groups[:2], "", groups[2]]])])

    return pa.array(map(address, range(rows)))


samples.GENERATORS |= {"url": _urls, "ipv4": _ipv4, "ipv6": _ipv6}


def _part(text: Any, separator: str, index: int) -> Any:
    return text.str.split_exact(separator, index).struct.field(f"field_{index}")


def _before(text: Any, separator: str) -> Any:
    return _part(text, separator, 0)


def _or_empty(part: Any, url: Any) -> Any:
    """Make a missing part empty, unless the URL itself is null."""
    return part.fill_null(url.str.head(0))


def _in_three(column: str, networks: list[str], pattern: str, detail: str) -> Case:
    """Return the case for networks whose addresses are those that match a pattern."""
    return Case(
        "ip_in",
        fn.ip_in(column, networks),
        f"regexp_matches({column}, '{pattern}')",
        lambda c: getattr(c, column).str.contains(pattern),
        lambda c: pc.match_substring_regex(getattr(c, column), pattern),
        detail,
    )


def _in_many() -> Case:
    """Return the case for 100,000 networks of 16 to 4,096 addresses, none of which overlap."""
    draw = np.random.default_rng(0)
    firsts = np.sort(draw.choice(2**20, 100_000, replace=False)) << 12
    bits = draw.integers(4, 13, len(firsts))
    bounds = pl.Series(np.stack([firsts, firsts + (1 << bits)], axis=1).ravel())

    def in_polars(c: Any) -> Any:
        octets = c.ipv4.str.split_exact(".", 3).struct
        terms = (octets.field(f"field_{n}").cast(pl.Int64) * 256 ** (3 - n) for n in range(4))
        number = functools.reduce(operator.add, terms)
        searched = pl.lit(bounds) if isinstance(number, pl.Expr) else bounds
        return searched.search_sorted(number, side="right") % 2 + number * 0 == 1  # keeps nulls

    octets = firsts.astype(">u4").view(np.uint8).reshape(-1, 4).tolist()
    networks = [
        "{}.{}.{}.{}/{}".format(*each, 32 - n)
        for each, n in zip(octets, bits.tolist(), strict=True)
    ]
    return Case("ip_in", fn.ip_in("ipv4", networks), None, in_polars, None, "100,000 networks")


CASES = [
    Case(
        "url_scheme",
        fn.url_scheme("url"),
        "split_part(url, ':', 1)",
        lambda c: c.url.str.head(c.url.str.find(":", literal=True)),
        lambda c: pc.list_element(pc.split_pattern(c.url, ":", max_splits=1), 0),
    ),
    Case(
        "url_host",
        fn.url_host("url"),
        "split_part(split_part(url, '/', 3), ':', 1)",
        lambda c: _part(_part(c.url, "/", 2), ":", 0),
        lambda c: pc.struct_field(pc.extract_regex(c.url, "//(?P<host>[^/:]*)"), 0),
    ),
    Case(
        "url_port", fn.url_port("url"), None, lambda c: c.url.str.extract(r":(\d+)").cast(pl.Int32)
    ),
    Case(
        "url_path",
        fn.url_path("url"),
        "regexp_extract(url, '//[^/]*([^?#]*)', 1)",
        lambda c: (
            "/" + _before(_before(c.url.str.splitn("/", 4).struct.field("field_3"), "?"), "#")
        ),
    ),
    Case(
        "url_query",
        fn.url_query("url"),
        "split_part(split_part(url, '?', 2), '#', 1)",
        lambda c: _or_empty(_before(_part(c.url, "?", 1), "#"), c.url),
    ),
    Case(
        "url_fragment",
        fn.url_fragment("url"),
        "split_part(url, '#', 2)",
        lambda c: _or_empty(c.url.str.extract("#(.*)"), c.url),
    ),
    Case(
        "url_parameter",
        fn.url_parameter("url", "utm_source"),
        "nullif(split_part(split_part(split_part(url, 'utm_source=', 2), '&', 1), '#', 1), '')",
        lambda c: c.url.str.extract("utm_source=([^&#]*)"),
    ),
    _in_three(
        "ipv4",
        ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"],
        r"^(?:10\.|172\.(?:1[6-9]|2\d|3[01])\.|192\.168\.)",
        "3 networks",
    ),
    _in_three(
        "ipv6", ["2001:db8::/32", "fd00::/8", "fe80::/16"], "^(?:2001:db8:|fd|fe80)", "3 of IPv6"
    ),
    _in_many(),
]
