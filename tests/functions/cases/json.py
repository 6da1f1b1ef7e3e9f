"""Functions of JSON."""

from tests.functions.case import F, Fails, N, T, a, case, of
from turbine import functions as fn

NOT_JSON = Fails("not valid JSON")

CASES = [
    case(
        fn.json_extract(a, "$.k"),
        "json",
        ['[1.5,"é\\n"]', "null", N, N, NOT_JSON],
        a=['{"k": [1.50, "\\u00e9\\u000a"], "k": 2}', '{"k":null}', "7", N, '{"k":1,}'],
    ),
    case(
        fn.json_extract_string(fn.json_extract(a, "k"), -1).cast("i64"),
        "i64",
        [2, 3, N, N, NOT_JSON, Fails("not a valid i64")],
        a=['{"k":[1,2]}', '{"k":["3"]}', '{"k":[null]}', "{}", "", '{"k":[[]]}'],
    ),
    case(fn.json_valid(a), "bool", [T, T, F, F, N], a=["1", ' {"a":NaN} ', "1 2", '"\\ud800"', N]),
    case(
        fn.json_extract(a, "$[*]"), "list[json]", [['"x"', "null"], [], N], a=['["x",null]', "1", N]
    ),
    case(
        fn.json_parse(a, "list[i64]"),
        "list[i64]",
        [[1, N], N, N, Fails("fits list"), NOT_JSON],
        a=["[1, null]", " null", N, "[1.5]", '[1],"value":[2]'],
    ),
    case(fn.to_json(a), "json", ['["\\"",null]', N], a=of("list[str]", ['"', N], N)),
]
