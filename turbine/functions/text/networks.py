"""The networks of `ip_in`: reading a user's list, and laying it out for the routines to search."""

import bisect
import functools
import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np
import pyarrow as pa

from turbine import forking
from turbine.arrow import arrays
from turbine.dtypes import BOOL, I64
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.catalog import constant
from turbine.ir.ops import array_function
from turbine.ir.text import STRUCT, Accessor, Fused, found, integer, numbers, prepared, routine_call
from turbine.native.web import addresses

Network: TypeAlias = str | ipaddress.IPv4Network | ipaddress.IPv6Network

_IPV4_BITS, _IPV6_BITS = 32, 128
_OBJECTS = (
    *(ipaddress.IPv4Network, ipaddress.IPv6Network),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address),
)


def _as_text(network: object) -> str:
    given = constant(network) if isinstance(network, Expr) else network
    if isinstance(given, str):
        return str.__str__(given)
    if not isinstance(given, _OBJECTS):
        raise ExpressionError(f'expected a network such as "10.0.0.0/8", not {given!r}')
    return str(given)


def _read_networks(given: object) -> tuple[str, ...]:
    """Return the text of each network, in an order that is the same in every process."""
    if isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    if isinstance(given, (str, bytes, Expr, *_OBJECTS)) or not isinstance(given, Iterable):
        return (_as_text(given),)
    texts = [each if type(each) is str else _as_text(each) for each in given]
    return tuple(sorted(texts) if isinstance(given, set | frozenset) else texts)


Networks: TypeAlias = Annotated[Network | Iterable[Network], _read_networks]


def _ranges(networks: Iterable[str]) -> dict[int, list[tuple[int, int]]]:
    """Return the first and the last address of each network, by the bits in its addresses.

    The C library converts those that are spelled as it would write them, several times faster than
    `ipaddress`, which takes the others.
    """
    socket = forking.import_module("socket")
    ranges: dict[int, list[tuple[int, int]]] = {_IPV4_BITS: [], _IPV6_BITS: []}
    lengths = {f"/{length}": length for length in range(_IPV6_BITS + 1)}
    for network in networks:
        address, slash, length = network.partition("/")
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            packed = socket.inet_pton(family, address)
            bits, first = 8 * len(packed), int.from_bytes(packed)
            host_bits = (1 << (bits - (lengths[slash + length] if slash else bits))) - 1
            is_plain = not first & host_bits and socket.inet_ntop(family, packed) == address
        except (OSError, ValueError, KeyError):
            is_plain = False
        if not is_plain:
            parsed = _parse(network)
            bits, first = parsed.max_prefixlen, int(parsed.network_address)
            host_bits = int(parsed.hostmask)
        ranges[bits].append((first, first | host_bits))
    return ranges


def _parse(network: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        loose = ipaddress.ip_network(network, strict=False)
    except ValueError:
        example = '"10.0.0.0/8" or "2001:db8::/32"'
        raise ExpressionError(f"{network[:80]!r} is not a network such as {example}") from None
    try:
        return ipaddress.ip_network(network)
    except ValueError:
        raise ExpressionError(
            f"{network!r} has bits set beyond its prefix; write {str(loose)!r} for the network, or "
            f"{network.partition('/')[0]!r} for the one address"
        ) from None


def _bounds(ranges: list[tuple[int, int]]) -> list[int]:
    """Merge ranges, and return for each the address before it and its last address."""
    bounds: list[int] = []
    for first, last in sorted(ranges):
        if bounds and first - 1 <= bounds[-1]:
            bounds[-1] = max(bounds[-1], last)
        else:
            bounds += first - 1, last
    return bounds


@dataclass(frozen=True, eq=False, repr=False)
class NetworkSet:
    """Some networks. An address is in them if it is above an odd number of bounds."""

    count: int
    bounds: dict[int, list[int]]  # by the bits in an address

    def has(self, text: str) -> bool | None:
        """Return whether an address is in some network, or None if the text is not an address."""
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return None
        return bisect.bisect_left(self.bounds[address.max_prefixlen], int(address)) % 2 == 1

    def __repr__(self) -> str:
        return f"{self.count:,} network" + "s" * (self.count != 1)


@functools.lru_cache(maxsize=8)  # a program is bound again for new types, or to report a failure
def network_set(networks: tuple[str, ...]) -> NetworkSet:
    ranges = _ranges(networks)
    return NetworkSet(len(networks), {bits: _bounds(each) for bits, each in ranges.items()})


def _layout(networks: NetworkSet, bits: int) -> addresses.Ranges:
    """Build the `Ranges` for the addresses that have some number of bits."""
    bounds = networks.bounds[bits]
    has_zero = bounds[:1] == [-1]
    if bits == _IPV4_BITS:
        highs = lows = np.array(bounds[has_zero:], np.uint64)
    else:
        joined = b"".join([bound.to_bytes(16, "little") for bound in bounds[has_zero:]])
        lows, highs = np.frombuffer(joined, np.uint64).reshape(-1, 2).T
    bucket_bits = min(max(len(bounds).bit_length(), 8), 18)
    shift = min(bits, 64) - bucket_bits
    counts = np.bincount((highs >> np.uint64(shift)).astype(np.int64), minlength=1 << bucket_bits)
    before, reach = (np.cumsum(counts) - counts).astype(np.int32), int(counts.max()).bit_length()
    greatest = np.full(1 << reach, 2**64 - 1, np.uint64)
    highs, lows = np.concatenate([highs, greatest]), np.concatenate([lows, greatest])
    return addresses.Ranges(
        highs=highs.ctypes.data,
        lows=lows.ctypes.data,
        has_zero=has_zero,
        shift=shift,
        last_bucket=len(counts) - 1,
        bounds_before=before.ctypes.data,
        first_step=(1 << reach) >> 1,
        _owners=(highs, lows, before),
    )


_READ = routine_call(addresses.read_addresses, STRUCT, cost=3)
_IS_IN_RANGES = routine_call(addresses.is_in_ranges, BOOL, cost=2)
_is_ipv6 = Accessor("accessor", NotImplemented, BOOL, template="as_mask({}.is_ipv6)")


def _fuse_is_in_networks(text: Fused, networks: NetworkSet) -> Fused:
    """Read the addresses in a step of their own, which all the tests of one column share."""
    # Networks of up to 64 bits, as most are, have bounds that only the first word can pass.
    needs_low = any(~bound % 2**64 for bound in networks.bounds[_IPV6_BITS])
    read = _READ(text.data, integer(needs_low), rows=text.valid)
    words = (numbers(I64, field)(read) for field in ("highs", "lows"))
    layouts = (prepared(_layout, networks, bits) for bits in (_IPV4_BITS, _IPV6_BITS))
    return Fused(_IS_IN_RANGES(*words, _is_ipv6(read), *layouts), text.valid & found(read))


@array_function(cost=6, reads_encoded=True, fuse=_fuse_is_in_networks)
def is_in_networks(values: pa.Array, networks: NetworkSet) -> pa.Array:
    """Return whether each address is in some network, or null if it is not an address."""
    return arrays.per_value(networks.has, values, BOOL)
