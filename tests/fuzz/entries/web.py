"""The fuzzer's entries for URLs and IP addresses."""

from tests.functions.oracle import FAILED, strict
from tests.fuzz import web_values
from tests.fuzz.entries.registry import entry


def _urls(g):
    """Return a column of URLs, or any text that Python can split."""
    if g.draw.random() < 0.3:
        a = g.arg("str")
        if all(x is None or x is FAILED or web_values.has_plain_reading(x) for x in a.values):
            return a
    return g.given("url", "str", lambda: web_values.plain_url(g.draw))


@entry("url_scheme url_host url_path url_query url_fragment", "str", weight=0.5)
def _(g, name, kind):
    return g.apply(name, kind, strict(web_values.PARTS[name]), [_urls(g)])


@entry("url_port", "number", weight=0.5)
def _(g, name, kind):
    return g.apply(name, "i32", strict(web_values.PARTS[name]), [_urls(g)])


@entry("url_parameter", "str")
def _(g, name, kind):
    if g.draw.random() < 0.3:
        names = g.given("parameter", "str", lambda: g.draw.choice(web_values.NAMES))
        return g.apply(name, kind, strict(web_values.parameter), [_urls(g), names])
    wanted = g.draw.choice(web_values.NAMES)
    return g.apply(
        name, kind, strict(lambda x: web_values.parameter(x, wanted)), [_urls(g)], wanted
    )


@entry("ip_in", "bool")
def _(g, name, kind):
    count = g.draw.choice([0, 1, 3, 40])
    networks = [web_values.network(g.draw, count // 8) for _ in range(count)]
    addresses = g.given("address", "str", lambda: web_values.address(g.draw))
    given = [g.draw.choice([each, str(each), each.exploded]) for each in networks]
    return g.apply(name, kind, strict(lambda x: web_values.is_in(x, networks)), [addresses], given)
