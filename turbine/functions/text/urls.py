"""The array functions for the parts of URLs: how Python finds each, and its form in a kernel."""

import ipaddress
import re
from collections.abc import Callable

import pyarrow as pa

from turbine.arrow import arrays
from turbine.arrow.arguments import as_column
from turbine.dtypes import I32, I64, STR
from turbine.functions.text import casing
from turbine.ir import ops
from turbine.ir.ops import ArrayFunction, Op, array_function
from turbine.ir.text import STRUCT, Fused, found, nth_text, numbers, prepared, routine_call
from turbine.native.encodings import escapes
from turbine.native.web import urls

# The expression of RFC 3986, appendix B, with the grammar's own rule for a scheme.
_URL = (
    r"(?s)[\0- ]*(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?(?://(?P<authority>[^/?#]*))?"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?"
)
_HOST_AND_PORT = r"(?s)(?:\[(?P<literal>[^\]]*)\]|(?P<name>[^:\[\]]*))(?::(?P<port>.*))?"

_CLEAN = routine_call(urls.clean, STRUCT, cost=2)
_SCHEME = routine_call(urls.scheme, STRUCT, cost=3)
_HOST = routine_call(urls.host, STRUCT, cost=4)
_PORT = routine_call(urls.port, STRUCT, cost=4)
_PATH = routine_call(urls.path, STR, cost=5)
_QUERY = routine_call(urls.query, STR, cost=4)
_FRAGMENT = routine_call(urls.fragment, STR, cost=3)
_PARAMETER = routine_call(urls.parameter, STR, cost=6)
_FORM_DECODE = routine_call(escapes.form_decode, STR, cost=3)

# The first three routines leave some rows in the input and copy others. Reading the result through
# an accessor keeps them from being given an output's buffer, in which every row would have to lie.
_spans = nth_text(0)


def _cleaned(url: Fused) -> Op:
    return _spans(_CLEAN(url.data))


def _part(url: str, name: str) -> str:
    parts = re.fullmatch(_URL, re.sub("[\t\n\r]", "", url))
    assert parts, "every text is a URL reference to this expression"
    return parts[name] or ""


def _is_ip_literal(text: str) -> bool:
    try:
        return bool(re.fullmatch(r"v[0-9a-fA-F]+\..+", text) or ipaddress.IPv6Address(text))
    except ValueError:
        return False


def _host_and_port(url: str) -> tuple[str, str]:
    parts = re.fullmatch(_HOST_AND_PORT, _part(url, "authority").rpartition("@")[2])
    if not parts or (parts["name"] is None and not _is_ip_literal(parts["literal"])):
        return "", ""
    return parts["literal"] or parts["name"], parts["port"] or ""


def _plain_part(name: str, select: Callable[[Op], Op]) -> ArrayFunction:
    """Return the array function for a part that is empty, and not null, where a URL lacks it."""

    def call(values: pa.Array) -> pa.Array:
        parts = arrays.per_value(lambda url: _part(url, name), values, STR)
        return casing.LOWER.call(parts) if name == "scheme" else parts

    def fuse(url: Fused) -> Fused:
        return Fused(select(_cleaned(url)), url.valid)

    call.__name__ = f"url_{name}"
    return ArrayFunction(call, cost=6, keeps_nulls=True, reads_encoded=True, fuse=fuse)


_LOWER = prepared(casing.mapping, "lower")

url_scheme = _plain_part("scheme", lambda url: _spans(_SCHEME(url, _LOWER)))
url_path = _plain_part("path", _PATH)
url_query = _plain_part("query", _QUERY)
url_fragment = _plain_part("fragment", _FRAGMENT)


def _fuse_host(url: Fused) -> Fused:
    hosts = _HOST(_cleaned(url), _LOWER)
    return Fused(_spans(hosts), url.valid & found(hosts))


@array_function(cost=6, reads_encoded=True, fuse=_fuse_host)
def url_host(values: pa.Array) -> pa.Array:
    def host(url: str) -> str | None:
        name, percent, zone = _host_and_port(url)[0].partition("%")
        return casing.LOWER.call(pa.array([name]))[0].as_py() + percent + zone or None

    return arrays.per_value(host, values, STR)


def _fuse_port(url: Fused) -> Fused:
    ports = _PORT(_cleaned(url))
    return Fused(ops.to(numbers(I64)(ports), I32), url.valid & found(ports))


@array_function(cost=6, reads_encoded=True, fuse=_fuse_port)
def url_port(values: pa.Array) -> pa.Array:
    def port(url: str) -> int | None:
        digits = re.fullmatch("0*([0-9]{1,5})", _host_and_port(url)[1])
        return int(digits[1]) if digits and int(digits[1]) <= urls.LAST_PORT else None

    return arrays.per_value(port, values, I32)


def _fuse_parameter(url: Fused, name: Fused) -> Fused:
    values = _PARAMETER(_QUERY(_cleaned(url)), name.data)
    has_value = url.valid & name.valid & found(values)
    return Fused(_FORM_DECODE(values, rows=has_value), has_value)


def _form_decoded(text: str) -> str:
    escape, data = rb"%([0-9a-fA-F]{2})", text.replace("+", " ").encode()
    return re.sub(escape, lambda match: bytes([int(match[1], 16)]), data).decode(errors="replace")


@array_function(cost=15, reads_encoded=True, fuse=_fuse_parameter)
def url_parameter(values: pa.Array | pa.Scalar, names: pa.Array | pa.Scalar) -> pa.Array:
    def parameter(url: str | None, name: str | None) -> str | None:
        pairs = (each.partition("=") for each in _part(url or "", "query").split("&") if each)
        return next((_form_decoded(v) for k, _, v in pairs if _form_decoded(k) == name), None)

    count = len(values if isinstance(values, pa.Array) else names)
    columns = (as_column(each, count).to_pylist() for each in (values, names))
    return pa.array(list(map(parameter, *columns)), arrays.wide_type(STR))
