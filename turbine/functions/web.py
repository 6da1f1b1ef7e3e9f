"""Functions that take apart URLs and IP addresses. They only read text, and look nothing up.

A URL is split by RFC 3986, with the results of Python's `urllib.parse.urlsplit`. It may be
absolute, or relative as in an access log: `/search?q=tea`. A host comes only after `//`, so
`example.com/a` is all path, and `//a/b` has the host `a`. Spaces and control characters at the
start are ignored, as are tabs and line breaks anywhere. No URL fails a row. Only `url_parameter`
decodes `%XX`; for the other parts, use `url_decode`.
"""

from turbine.dtypes import BOOL, I32, STR
from turbine.expr import Expr, Subject, Text, function
from turbine.functions.encodings import TRY_ADVICE
from turbine.functions.text import networks, urls
from turbine.functions.text.networks import Networks
from turbine.functions.types.promotion import text
from turbine.ir.values import Value, constant, vector

__all__ = [
    "ip_in",
    "url_fragment",
    "url_host",
    "url_parameter",
    "url_path",
    "url_port",
    "url_query",
    "url_scheme",
]


@function(lambda url: vector(urls.url_scheme, STR, text(url)))
def url_scheme(url: Subject) -> Expr:
    """Return the scheme in lower case, or empty text if there is none.

    >>> evaluate(fn.url_scheme("url"), url=["HTTPS://example.com/", "/about"])
    ['https', '']
    """


@function(lambda url: vector(urls.url_host, STR, text(url)))
def url_host(url: Subject) -> Expr:
    """Return the host, without any user, password, port or brackets.

    It is put in lower case as by `lower`, up to any `%`, which starts the zone of an IPv6 address.
    It is null if it is missing or empty, or if it has brackets that are not round such an address.

    >>> evaluate(fn.url_host("url"), url=["https://me@Example.com:8080/", "//[::1]/a", "/about"])
    ['example.com', '::1', None]
    """


@function(lambda url: vector(urls.url_port, I32, text(url)))
def url_port(url: Subject) -> Expr:
    """Return the port as i32, or null unless the URL gives a number from 0 to 65535 for it.

    >>> evaluate(fn.url_port("url"), url=["http://example.com:8080/", "https://example.com/"])
    [8080, None]
    """


@function(lambda url: vector(urls.url_path, STR, text(url)))
def url_path(url: Subject) -> Expr:
    """Return the path as it is written, which may be empty.

    >>> evaluate(fn.url_path("url"), url=["https://example.com/a%20b?c", "/about#us", "//a.com"])
    ['/a%20b', '/about', '']
    """


@function(lambda url: vector(urls.url_query, STR, text(url)))
def url_query(url: Subject) -> Expr:
    """Return what follows the `?`, up to any `#`, or empty text if there is no query.

    >>> evaluate(fn.url_query("url"), url=["/search?q=tea&page=2#top", "/about"])
    ['q=tea&page=2', '']
    """


@function(lambda url: vector(urls.url_fragment, STR, text(url)))
def url_fragment(url: Subject) -> Expr:
    """Return what follows the `#`, or empty text if there is no fragment.

    >>> evaluate(fn.url_fragment("url"), url=["/search?q=tea#top", "/about"])
    ['top', '']
    """


def _url_parameter(url: Value, name: Value | str) -> Value:
    wanted = constant(name, STR) if isinstance(name, str) else text(name)
    return vector(urls.url_parameter, STR, text(url), wanted)


@function(_url_parameter)
def url_parameter(url: Subject, name: Text) -> Expr:
    """Return the first value that the query has for a name, or null if it has none.

    As in Python's `parse_qs` with `keep_blank_values=True`, only `&` separates parameters, and both
    `?q=` and `?q` give empty text. Names and values are decoded: `+` is a space, and `%XX` is a
    byte of UTF-8, or U+FFFD if it cannot be. The name's case matters. It may be a column.

    >>> evaluate(fn.url_parameter("url", "q"), url=["/s?q=caf%C3%A9+noir&q=2", "/s?q=", "/s?Q=1"])
    ['café noir', '', None]
    """


def _ip_in(address: Value, cidrs: tuple[str, ...]) -> Value:
    return vector(
        networks.is_in_networks,
        BOOL,
        text(address),
        options=(networks.network_set(cidrs),),
        null_means=f"the text is not an IP address; {TRY_ADVICE}",
    )


@function(_ip_in)
def ip_in(address: Subject, cidrs: Networks) -> Expr:
    """Return whether an IPv4 or IPv6 address is in a network, or in any of a list of them.

    Addresses and networks are read as by Python's `ipaddress`, whose networks may also be passed.
    A row that is not an address fails, as one with a port, spaces or an octet such as `010` does.
    `try_` gives null for it instead. The list is constant, and a long one costs little more.

    An address is only in networks of its own version. So `::ffff:10.0.0.1` is not in `10.0.0.0/8`,
    but is in `::ffff:10.0.0.0/104`. A zone, as in `fe80::1%eth0`, is ignored.

    >>> private = ["10.0.0.0/8", "192.168.0.0/16", "fc00::/7"]
    >>> evaluate(fn.try_(fn.ip_in("ip", private)), ip=["10.1.2.3", "8.8.8.8", "fd12::1", "-"])
    [True, False, True, None]
    """
