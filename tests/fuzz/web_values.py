"""Random URLs, addresses and networks, many of them damaged, and how Python reads them."""

import ipaddress
from urllib.parse import parse_qs, urlsplit

from tests.functions import oracle
from tests.fuzz.values import damaged

NAMES = ["q", "q", "id", "utm_source", "utm_medium", "", "a b", "é", "a=b", "\ufffd", "n" * 70]
_SPELLINGS = [*NAMES, "%71", "Q", "a+b", "a%20b", "%C3%a9", "a%3Db", "%ff", "utm%5Fsource", "%"]
_ESCAPES = """%20 %2f %2B + % %4 %zz %00 %C3%A9 %e2%82%ac %F0%9F%98%80 %C3 %E2%82 %80 %C0%AF
    %ED%A0%80 %F4%90%80%80 %E0%9F%BF %F0%9F%98 %F5%80 é = ? / ;""".split()  # noqa: SIM905
_HOSTS = ["example.com", "a.io", "WWW.Example.COM", "10.0.0.1", "", "BÜCHER.Ⱥ", "A%2Fb.C", "h" * 70]


def escaped_text(draw):
    parts = ["a", "tea", "x" * draw.randrange(70), *draw.choices(_ESCAPES, k=3)]
    return "".join(draw.choices(parts, k=draw.choice([0, 1, 1, 2, 4, 9])))


def url(draw):
    def maybe(chance, text):
        return text if draw.random() < chance else ""

    literal = f"[{draw.choice([address(draw), '::1', 'FE80::A%Eth0', 'v7.X', 'v.x'])}]"
    port = draw.choice(["80", "8080", "0", "65535", "65536", "", "000443", "8a", "9" * 25, "٣"])
    authority = maybe(0.15, draw.choice(["me@", "Me:p@ss@", "@"]))
    authority += draw.choice([*_HOSTS, literal, literal]) + maybe(0.3, f":{port}")
    scheme = draw.choice(["https:", "https:", "HTTP:", "a+b.c-1:", "", "1a:", "s" * 70 + ":"])
    pairs = (
        draw.choice(_SPELLINGS) + maybe(0.9, "=" + escaped_text(draw))
        for _ in range(draw.randrange(7))
    )
    text = maybe(0.7, scheme + maybe(0.9, "//" + authority))
    text += maybe(0.8, "/" + escaped_text(draw)) + maybe(0.7, "?" + "&".join(pairs))
    text += maybe(0.2, "#" + draw.choice(["", "top", "a?q=1#b"]))
    text = maybe(0.03, draw.choice([" ", "\0\t "])) + text
    return damaged(draw, text, ":/?#@[]&=% \t\n\r\v") if draw.random() < 0.2 else text


def _number(draw, bits):
    """Return a number whose groups are often zero or all ones, so that networks meet and nest."""
    width = 8 if bits == 32 else 16
    choices = [0, 0, 0, 1, 10, 2**width - 1, *(draw.getrandbits(draw.randint(1, width)),) * 3]
    return sum(draw.choice(choices) << shift for shift in range(0, bits, width))


def address(draw):
    text = ipv4 = str(ipaddress.IPv4Address(_number(draw, 32)))
    if draw.random() < 0.5:
        ipv6 = ipaddress.IPv6Address(_number(draw, 128))
        dotted = f"{str(ipv6).rpartition(':')[0]}:{ipv4}"
        spellings = [ipv6.exploded.upper(), f"{ipv6}%eth0", dotted, ipv6.exploded[:30] + ipv4]
        text = draw.choice([str(ipv6), str(ipv6), draw.choice([*spellings, f"::ffff:{ipv4}%1"])])
    for _ in range(draw.choice([0, 0, 0, 0, 1, 1, 2])):
        text = damaged(draw, text, "00259aFg..::%/ \0\x1e٣")
    return text


def network(draw, shortest=0):
    kind, bits = draw.choice([(ipaddress.IPv4Network, 32), (ipaddress.IPv6Network, 128)])
    return kind((_number(draw, bits), draw.randint(shortest, bits)), strict=False)


def is_in(text, networks):
    try:
        parsed = ipaddress.ip_address(text)
    except ValueError:
        return oracle.FAILED
    return any(parsed in each for each in networks)


def has_plain_reading(text):
    """Return whether every version of `urlsplit` reads a URL's host in the same way."""
    try:
        user, _, host = urlsplit(text).netloc.rpartition("@")
    except ValueError:
        return False
    literal, bracket, rest = host.partition("]")
    is_literal = literal[:1] == "[" and bracket and rest[:1] in ("", ":")
    return not {"[", "]"} & set(user + (literal[1:] + rest if is_literal else host))


def _port(parts):
    try:
        return parts.port
    except ValueError:
        return None


def _host(parts):
    """Return `hostname`, but in Turbine's lower case, which differs for a few letters."""
    if parts.netloc.isascii() or not parts.hostname:
        return parts.hostname
    name, percent, zone = parts._hostinfo[0].partition("%")
    return oracle.lower(name) + percent + zone


PARTS = {
    "url_scheme": lambda text: urlsplit(text).scheme,
    "url_host": lambda text: _host(urlsplit(text)),
    "url_port": lambda text: _port(urlsplit(text)),
    "url_path": lambda text: urlsplit(text).path,
    "url_query": lambda text: urlsplit(text).query,
    "url_fragment": lambda text: urlsplit(text).fragment,
}


def parameter(text, name):
    return parse_qs(urlsplit(text).query, keep_blank_values=True).get(name, [None])[0]


def plain_url(draw):
    while not has_plain_reading(text := url(draw)):
        pass
    return text
