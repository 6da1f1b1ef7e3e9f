"""Error messages that give Turbine's equivalent of a name from pandas, Polars or Arrow."""

import re
from collections.abc import Collection

from turbine.errors import UnknownNameError
from turbine.expr.node import CATALOG

# Each of our names, and what other libraries call the same thing.
_FUNCTIONS = {
    "is_in": "isin",
    "is_null": "isna isnull",
    "is_not_null": "notna notnull is_valid",
    "if_null": "fillna fill_null ifnull",
    "cast": "astype",
    "lower": "lowercase to_lowercase utf8_lower",
    "upper": "uppercase to_uppercase utf8_upper",
    "length": "len len_chars",
    "trim": "strip strip_chars",
    "ltrim": "lstrip strip_chars_start",
    "rtrim": "rstrip strip_chars_end",
    "lpad": "pad_start utf8_lpad",
    "rpad": "pad_end utf8_rpad",
    "strlen": "len_bytes binary_length",
    "strpos": "find instr find_substring",
    "regexp_extract_all": "findall extract_all regex_extract_all",
    "regexp_split_to_array": "regex_split split_pattern_regex",
    "starts_with": "startswith",
    "ends_with": "endswith",
    "substring": "slice substr",
    "regex_match": "matches rlike regexp_match",
    "between": "is_between",
    "when": "where if_else case",
    "format_ts": "strftime",
    "parse_ts": "strptime to_datetime",
    "json_extract_string": "json_path_match get_json_object",
    "date_trunc": "truncate floor_temporal",
    "dayofyear": "ordinal_day day_of_year",
    "max2": "maximum",
    "min2": "minimum",
}
_AGGREGATES = {
    "Count": "count",
    "Sum": "sum",
    "Mean": "mean avg average",
    "Min": "min",
    "Max": "max",
    "Variance": "var variance",
    "StdDev": "std stddev",
    "First": "first",
    "Last": "last",
    "AnyTrue": "any",
    "AllTrue": "all",
    "CountDistinct": "n_unique nunique count_distinct",
    "Median": "median",
    "Quantile": "quantile percentile",
    "Mode": "mode",
    "List": "implode collect_list array_agg",
    "StringAgg": "string_agg group_concat",
    "Product": "product prod",
    "Skewness": "skew skewness",
    "Kurtosis": "kurt kurtosis",
    "Histogram": "value_counts",
}
# The options with which our aggregate gives what those names do.
_OPTIONS = dict.fromkeys(("var", "std", "stddev"), ", ddof=1")


def unknown_name(
    owner: str, name: str, known: Collection[str], subject: str = "..."
) -> UnknownNameError:
    """Return the error for an attribute that an expression or one of the catalogs lacks."""
    word = name.lower()
    function = next((own for own, names in _FUNCTIONS.items() if word in names.split()), word)
    aggregate = next((own for own, names in _AGGREGATES.items() if word in names.split()), None)
    if function in CATALOG:
        advice = f"write fn.{function}({subject}), with turbine.functions as fn"
    elif aggregate:
        call = f"agg.{aggregate}({subject}{_OPTIONS.get(word, '')})"
        advice = f"aggregate with {call}, with turbine.aggregates as agg"
    elif word in ("str", "dt", "list", "struct"):
        advice = f"each function is a method of the expression itself, as in {subject}.lower()"
    elif word in ("apply", "map", "map_elements"):
        advice = f"make a function of your own with turbine.udf(f)({subject})"
    else:
        advice = suggest_function(name, known)
    return UnknownNameError(f"{owner} has no {name!r}; {advice}")


def suggest_function(name: str, known: Collection[str]) -> str:
    """Return a hint for an unknown function, which names only those that it may be a typo of.

    A function whose name is merely alike would give a wrong answer, as `log10` would for `log1p`.
    """
    word = name.lower().replace("_", "")
    distances = {
        other: _distance(word, other.lower().replace("_", ""))
        for other in known
        if abs(len(other) - len(name)) < 4 and re.findall(r"\d+", other) == re.findall(r"\d+", name)
    }
    least = min(distances.values(), default=len(word))
    if least > (len(word) > 3) + (len(word) > 11):
        return "the manual lists the built-in functions, and turbine.udf makes one of your own"
    closest = sorted(other for other, distance in distances.items() if distance == least)
    return f"did you mean {' or '.join(map(repr, closest[:3]))}?"


def _distance(a: str, b: str) -> int:
    """Count the letters to add, drop, change or swap with a neighbour to make one word another."""
    rows = [list(range(len(b) + 1))]
    for i, x in enumerate(a):
        row = [i + 1]
        for j, y in enumerate(b):
            is_swap = i and j and (x, y) == (b[j - 1], a[i - 1])
            replaced = rows[-2][j - 1] + 1 if is_swap and x != y else rows[-1][j] + (x != y)
            row.append(min(replaced, rows[-1][j + 1] + 1, row[j] + 1))
        rows.append(row)
    return rows[-1][-1]
