"""Functions of URLs and IP addresses."""

from tests.functions.case import F, Fails, N, T, a, b, case
from turbine import functions as fn

_PARTS = fn.url_scheme(a), fn.url_path(a), fn.url_query(a), fn.url_fragment(a)
_HOSTS = {
    "https://me:p@ss@Example.COM:8080/a@b:1": "example.com 8080",
    "//[FE80::A%Eth0]:000443": "fe80::a%Eth0 443",
    "http://BÜCHER.de?x:1": "bücher.de -1",
    "http://[v7.x]:65536": "v7.x -1",
    "ht\ttp://a.\nio:8a": "a.io -1",
    **dict.fromkeys(["example.com/a", "/a//b", "file:///a", "mailto:me@a.io", "", N]),
    **dict.fromkeys(["http://[::1", "http://[a.io]/", "http://[::1]x", "http://x[::1]"]),
}
_NOT_AN_ADDRESS = Fails("not an IP address")

CASES = [
    case(
        fn.concat(*_PARTS, sep="|"),
        "str",
        ["https|/A%20b|c=?|d?#", "|/a:b||", "mailto|me||", "|1a:b||?", "x|/ab ||", "|||", N],
        a=["HTTPS://h/A%20b?c=?#d?#", "/a:b?", "mailto:me", "1a:b#?", " \0x:/a\r\nb ", "", N],
    ),
    case(
        fn.concat(fn.url_host(a), fn.if_null(fn.url_port(a), -1), sep=" "),
        "str",
        list(_HOSTS.values()),
        a=list(_HOSTS),
    ),
    case(
        fn.url_parameter(a, b),
        "str",
        ["é +", "", "", "=2", "\ufffd%", "1;r=2", N, N, N, N],
        a=[
            *("/?xq=1&q=%C3%A9+%2B&q=3", "?q=&q=1", "?qq=1&q#x", "?a+%62==2", "?&&=%E2%82%"),
            *("?q=1;r=2", "/q=1#?q=2", "?a=b=1", "?q=1", N),
        ],
        b=["q", "q", "q", "a b", "", "q", "q", "a=b", N, "q"],
    ),
    case(
        fn.ip_in(a, ["10.0.0.0/8", "10.1.0.0/16", "0.0.0.0", "fe80::/10", "::ffff:0:0/104"]),
        "bool",
        [T, F, T, T, F, T, N, *[_NOT_AN_ADDRESS] * 2],
        a=[
            *("10.255.255.255", "11.0.0.0", "0.0.0.0", "FE80::1%eth0", "::ffff:10.0.0.1"),
            *("::ffff:0.1.2.3", N, "10.0.0.01", "1::2::3"),
        ],
    ),
]
