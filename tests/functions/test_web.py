"""URLs and IP addresses in bulk against Python's library, and the forms of a list of networks."""

import ipaddress
import random

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.arrow.layouts import LAYOUTS, guarded
from tests.functions.oracle import FAILED
from tests.fuzz import web_values
from turbine import functions as fn
from turbine.functions.text import urls


def test_the_parts_of_urls_are_those_of_urllib():
    draw = random.Random(0)
    texts = [web_values.url(draw) for _ in range(3000)]
    batch = pa.record_batch({"url": texts, "name": draw.choices(web_values.NAMES, k=len(texts))})
    outputs = {name: getattr(fn, name)("url") for name in web_values.PARTS}
    program = turbine.compile(outputs | {"value": fn.url_parameter("url", fn.col("name"))})
    result = program(batch)
    assert program(guarded(LAYOUTS["string_view"](batch), "end")) == result
    for given, found in zip(batch.to_pylist(), result.to_pylist(), strict=True):
        if web_values.has_plain_reading(given["url"]):
            expected = {name: read(given["url"]) for name, read in web_values.PARTS.items()}
            assert found == expected | {"value": web_values.parameter(*given.values())}, given
    for name in outputs:  # constants take this route, which must also agree where urllib raises
        assert getattr(urls, name).call(batch["url"]).to_pylist() == result[name].to_pylist()
    assert urls.url_parameter.call(*batch.columns).to_pylist() == result["value"].to_pylist()


def test_urls_pass_between_the_kernels_of_a_large_program():
    """Text that is partly copied and partly not must survive becoming an array."""
    texts = ["/a?n7=1", "/\tb?n7=2", "/c?n8=3"] * 30
    outputs = {f"n{n}": fn.url_parameter("url", f"n{n}") for n in range(60)}
    result = turbine.compile(outputs | {"path": fn.url_path("url")})({"url": texts})
    assert result["n7"].to_pylist() == ["1", "2", None] * 30
    assert result["path"].to_pylist() == ["/a", "/b", "/c"] * 30


def is_in(networks, addresses):
    return turbine.evaluate(fn.try_(fn.ip_in("a", networks)), a=addresses)


@pytest.mark.parametrize(("count", "longest"), [(0, 0), (3, 128), (30, 64), (30, 128)])
def test_addresses_are_read_as_by_ipaddress(count, longest):
    draw = random.Random(count)
    networks = [web_values.network(draw, 4) for _ in range(count)]
    networks = [each.supernet(new_prefix=min(each.prefixlen, longest)) for each in networks]
    addresses = [web_values.address(draw) for _ in range(1500)]
    for each in networks:
        edges = (int(end) + step for end in (each[0], each[-1]) for step in (-1, 0, 1))
        addresses += (str(type(each[0])(edge % 2**each.max_prefixlen)) for edge in edges)
    expected = (web_values.is_in(address, networks) for address in addresses)
    assert is_in(networks, addresses) == [None if each is FAILED else each for each in expected]


def test_many_networks():
    blocks = np.random.default_rng(0).random(2**16) < 0.5
    numbers = np.flatnonzero(blocks).tolist()
    networks = [f"10.{n >> 8}.{n & 255}.0/24" for n in numbers] + [
        f"2001:db8::{n:x}" for n in numbers
    ]
    addresses = [f"10.{n >> 8}.{n & 255}.{n % 251}" for n in range(2**16)]
    addresses += (f"2001:db8::{n:x}" for n in range(2**16))
    assert is_in(networks, addresses) == 2 * blocks.tolist()


@pytest.mark.parametrize(
    "networks",
    [
        "10.0.0.0/8",
        "10.0.0.0/255.0.0.0",
        fn.lit("10.0.0.0/8"),
        ipaddress.ip_network("10.0.0.0/8"),
        {"10.0.0.0/9", "10.128.0.0/9"},
        pa.chunked_array([["10.0.0.0/9"], ["10.128.0.0/9"]]),
        np.array(["10.0.0.0/8", "10.0.0.0/8"]),
        (ipaddress.ip_address("10.0.0.0"), "10.255.255.255"),
    ],
    ids=lambda networks: type(networks).__name__,
)
def test_each_way_to_give_networks(networks):
    addresses = ["9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0", "a00::"]
    assert is_in(networks, addresses) == [False, True, True, False, False]


def test_the_networks_that_hold_every_address():
    addresses = ["0.0.0.0", "255.255.255.255", "::", ":".join(["ffff"] * 8)]
    assert is_in("0.0.0.0/0", addresses) == [True, True, False, False]
    assert is_in("::/0", addresses) == [False, False, True, True]


@pytest.mark.parametrize(
    ("networks", "words"),
    [
        ("10.1.2.3/8", r"write '10.0.0.0/8' for the network, or '10.1.2.3' for the one address"),
        (["10.0.0.0/8", "10.0.0/8"], "'10.0.0/8' is not a network"),
        ("10.0.0.0/33", "is not a network"),
        ("010.0.0.0/8", "is not a network"),
        ("10.0.0.0\0", "is not a network"),
        ([None], "expected a network"),
        (fn.col("network"), "not a constant"),
    ],
)
def test_a_bad_network_is_named(networks, words):
    with pytest.raises(turbine.ExpressionError, match=words):
        is_in(networks, ["10.0.0.1"])
