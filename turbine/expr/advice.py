"""Error messages that give Turbine's equivalent of a name from pandas, Polars or Arrow."""

from collections.abc import Collection

from turbine.errors import UnknownNameError, suggest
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
    "regex_match": "match matches rlike",
    "between": "is_between",
    "when": "where if_else case",
    "format_ts": "strftime",
    "parse_ts": "strptime to_datetime",
}
_AGGREGATES = {
    "Count": "count size",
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
        advice = f"aggregate with agg.{aggregate}({subject}), with turbine.aggregates as agg"
    elif word in ("str", "dt", "list", "struct"):
        advice = f"all functions are in turbine.functions, as in fn.lower({subject})"
    elif word in ("apply", "map", "map_elements"):
        advice = f"make a function of your own with turbine.udf(f)({subject})"
    else:
        advice = suggest(name, known, "names")
    return UnknownNameError(f"{owner} has no {name!r}; {advice}")
