"""Which lines of a CSV file are its title, its header and its rows. Here `/` parts lines."""

import pytest

from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine.cli import main
from turbine.formats import FileError
from turbine.formats.csv import pieces


@pytest.fixture
def save(tmp_path):
    def run(text, line_end="\n"):
        path = tmp_path / "a.csv"
        path.write_bytes((text.replace("/", line_end) + line_end).encode())
        return path

    return run


def count(frame):
    return frame.agg(n=agg.Count()).collect()["n"][0].as_py()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "lines",
    [
        ["ua", *["curl"] * 40, *["Fox (X11; Linux)"] * 3],
        ["ua", *["Fox (X11; Linux)"] * 3, "curl"],
        ["ua", "Fox (X11; Linux)", "Fox (X11; Mac)"],
        ["ua", "curl", None, "Fox (X11; Linux)", "curl"],
        ["cmd", "ls", "pwd", "ls | wc"],
        ["cmd", "ls", "pwd", "cd", "ls|wc", "ps|less"],
        ["tags", "a;b", "c;d", "e", "f;g;h"],
        ["name", "Lee, Al", "Kim, Bo"],
        ["note", "a", "b\tc", "d", "e,f", " "],
        ["word", None, "a", None, None],
    ],
)
def test_one_column_keeps_every_line(save, lines, line_end):
    frame = tdf.read_csv(save("/".join(line or "" for line in lines), line_end))
    assert frame.collect().to_pydict() == {lines[0]: lines[1:]}
    assert count(frame) == len(lines) - 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,/0,5/1,6/2,7", {"a": [0, 1, 2], "column1": [5, 6, 7]}),
        (",a/r1,x/r2,y", {"column0": ["r1", "r2"], "a": ["x", "y"]}),
        ("a,b,,/1,2,,", {"a": [1], "b": [2], "column2": [None], "column3": [None]}),
        ("a,/x,/y,", {"a": ["x", "y"], "column1": [None, None]}),
        ("a,a,a_1,a/1,2,3,4", {"a": [1], "a_2": [2], "a_1": [3], "a_3": [4]}),
        ("column1,/1,2", {"column1": [1], "column1_1": [2]}),
        ("a,b//x,y//z,w", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("a,b/x,y/p,1/q,2", {"a": ["x", "p", "q"], "b": ["y", "1", "2"]}),
        ("k,x//a,inf/b,1", {"k": ["a", "b"], "x": [float("inf"), 1.0]}),
        ("#id,name/x,y", {"#id": ["x"], "name": ["y"]}),
        ("k,2023,2024/a,5,2010/b,7,8", {"k": ["a", "b"], "2023": [5, 7], "2024": [2010, 8]}),
        ("land,2024-01-01/NL,5", {"land": ["NL"], "2024-01-01": [5]}),
        ("n,0,1/7,5,6", {"n": [7], "0": [5], "1": [6]}),
        ("item;price, EUR/tea;2,5", {"item": ["tea"], "price, EUR": [2.5]}),
        ('id,"a;b"/1,"x;y"', {"id": [1], "a;b": ["x;y"]}),
        ("a,b\tc/1,x\t2", {"a,b": ["1,x"], "c": [2]}),
        ("a, b, c/x, , 1/, , /y, z, 2", {"a": ["x", "y"], "b": [None, "z"], "c": [1, 2]}),
        ('"a","b"/"x","1"/"",""', {"a": ["x"], "b": [1]}),
        ('id, name/1, "x, y"/2, z', {"id": [1, 2], "name": ["x, y", "z"]}),
        ('id,name/1, "x, y"/2,z', {"id": [1, 2], "name": ["x, y", "z"]}),
        ('"a", "b, c"/1, "6"", 7"/2, " p " ', {"a": [1, 2], "b, c": ['6", 7', " p "]}),
        ('a; b/1; "x/y"/2; ""/3; 5" z', {"a": [1, 2, 3], "b": ["x\ny", "", '5" z']}),
        ('a,b,c/1, "x, y"', {"a": [1], "b": [' "x'], "c": [' y"']}),
        ("t,heat/s,K/1,290", {"t": ["s", "1"], "heat": ["K", "290"]}),
        ("price/1,5/2,25", {"price": [1.5, 2.25]}),
        ('n/1/""/3', {"n": [1, None, 3]}),
        ("n/1//3", {"n": [1, None, 3]}),
        ("//a,b", {"a": [], "b": []}),
    ],
)
def test_the_first_row_is_the_header(save, text, expected):
    frame = tdf.read_csv(save(text))
    assert frame.collect().to_pydict() == expected
    assert frame.columns == list(expected)
    assert count(frame) == len(next(iter(expected.values())))


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "title",
    [
        "Sales",
        "Sales/",
        "Sales,,",
        "Sales,,/,,",
        ",Sales,/,,",
        "Sales,,/Exported,2025-01-01,/,,",
        "Sales/Exported,2025-01-01/",
        "Sales, May and June",
        "/".join(["# a comment"] * 150),
        "sep=,",
    ],
)
def test_a_title_is_skipped(save, title, separator):
    text = f"{title}/item,n,ok/tea,2,x/cake,3,y".replace(",", separator)
    frame = tdf.read_csv(save(text))
    assert frame.collect().to_pydict() == {"item": ["tea", "cake"], "n": [2, 3], "ok": ["x", "y"]}
    assert count(frame) == 2


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Staff//name,city/Al,Oslo", 1),
        ("Staff//name;city/Al;Oslo", 1),
        ("Staff,/,/name,city/Al,Oslo", 1),
        ("# Staff/name,city/Al,Oslo", 1),
        ("# Staff/# in/# May/name;city/Al;Oslo", 1),
        ("Staff/name,city,role/Al,Oslo,cook", 1),
        ("Staff//name,city", 0),
        ("Who,,Pay,/name,city,base,bonus/Al,Oslo,5,1", 1),
        ("Staff, May//name;city;pay/Al;Oslo;2,5/Bo;Rome;3,5", 2),
    ],
)
def test_other_titles(save, text, rows):
    table = tdf.read_csv(save(text)).collect()
    assert (table.column_names[:2], table.num_rows) == (["name", "city"], rows)


@pytest.mark.parametrize("piece", [3, 1 << 20])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("id,v/1,2/3/4,5/6,7/8,9", 3),
        ("id,name/1,Lee, Al/2,Bo/3,Cy", 2),
        ("id,name/1,Lee, Al/2,Kim, Bo/3,Wu, Cy", 2),
        ("id;name/1;Lee, Al/2;Bo;x/3;Wu, Cy", 3),
        ("a,b/1,2,/3,4,/5,6,", 2),
        ("a,b/x,y,/z,w,/u,v,", 2),
        ('"a","b"/"1",x,5/"2",y,6/"3",z,7', 2),
        ("a,b/r1,x,none/r2,y,6/r3,z,7", 2),
        ("a,b//r1,x,y//r2,z,w", 3),
        ("a,b,c/x,y/z,1/w,2", 2),
        ("Title//a,b/1,2/3/4,5", 5),
        ('a,b/"x/y",1//2', 5),
        ('a,b/1,2/3,"x/4,5', 3),
        ('a,b/1,2/"x,3/4,5', 3),
        ('a/1/"x/4', 3),
        ('a, b/1, 2/3, "x/4, 5', 3),
        ('a, b/1, "x/y"/3, "z", 4', 4),
        ('a,b/1,"x/2,y/3,"z"/4,w', 2),
        ('a,"b/1,2/3,4', 1),
        ('"a,b/1,2', 1),
    ],
)
def test_a_bad_row_is_an_error_with_its_line(save, monkeypatch, text, line, line_end, piece):
    monkeypatch.setattr(pieces, "_PIECE_BYTES", piece)
    with pytest.raises(FileError, match=rf"a\.csv: line {line}: "):
        count(tdf.read_csv(save(text, line_end)))


@pytest.mark.parametrize(
    ("text", "option", "value", "expected"),
    [
        ("1,2/3,4", "header", False, {"column0": [1, 3], "column1": [2, 4]}),
        ("1,2/3,4", "header", True, {"1": [3], "2": [4]}),
        ("Al,1990/Bo,350", "header", False, {"column0": ["Al", "Bo"], "column1": [1990, 350]}),
        ("Al;NA;2,5/Bo;1;3", "header", True, {"Al": ["Bo"], "NA": [1], "2,5": [3]}),
        ("10.0.0.1/10.0.0.2", "header", False, {"column0": ["10.0.0.1", "10.0.0.2"]}),
        ("x,true", "header", False, {"column0": ["x"], "column1": [True]}),
        ("a|b,c/1|2,x", "separator", "|", {"a": [1], "b,c": ["2,x"]}),
        ("Staff/name;city/Al;Oslo", "skip_rows", 1, {"name": ["Al"], "city": ["Oslo"]}),
        ("tags/a;b/c;d", "skip_rows", 0, {"tags": ["a;b", "c;d"]}),
        ("tags/a;b/c;d", "skip_rows", 1, {"a": ["c"], "b": ["d"]}),
        ("x/r1,5/r2,6", "skip_rows", 0, {"x": ["r1,5", "r2,6"]}),
        ("a,/x,y/z,w", "skip_rows", 0, {"a": ["x", "z"], "column1": ["y", "w"]}),
        ("a,b/1,2/3,4//x,y,z/1,2,3", "skip_rows", 4, {"x": [1], "y": [2], "z": [3]}),
        ("Counts//n/1/2", "skip_rows", 2, {"n": [1, 2]}),
        ("# Counts/n/1/2", "skip_rows", 1, {"n": [1, 2]}),
        ("By,Ann//k,n/x,2", "skip_rows", 2, {"k": ["x"], "n": [2]}),
        ("T/By,Ann/a,b,c/x,y,z", "skip_rows", 2, {"a": ["x"], "b": ["y"], "c": ["z"]}),
        ("T/U/V/W//a;b/x;y", "skip_rows", 4, {"a": ["x"], "b": ["y"]}),
        ("T,/By,Ann/,/a,b/1,2", "skip_rows", 3, {"a": [1], "b": [2]}),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(save, text, option, value, expected):
    with pytest.raises(FileError, match=f"{option}="):
        count(tdf.read_csv(save(text)))
    assert tdf.read_csv(save(text), **{option: value}).collect().to_pydict() == expected


def test_options_together(save):
    path = save('5" of title//1:x,y/2:z')
    table = tdf.read_csv(path, skip_rows=2, header=False, separator=":", types="column0:str")
    assert table.collect().to_pydict() == {"column0": ["1", "2"], "column1": ["x,y", "z"]}
    for separator in "^]\\ g":
        frame = tdf.read_csv(save('a_b/"1"_2'.replace("_", separator)), separator=separator)
        assert frame.collect().to_pydict() == {"a": [1], "b": [2]}


def test_the_query_does_not_choose_the_header(save):
    path = save("From,May/To,June/n,v/1,2")
    assert tdf.read_csv(path).columns == ["From", "May"]
    with pytest.raises(Exception, match="no column named 'n'"):
        tdf.sql("SELECT n FROM t", t=tdf.read_csv(path)).collect()
    assert tdf.read_csv(path, skip_rows=2).select("n").collect().to_pydict() == {"n": [1]}


def test_decimal_commas_in_one_column_cast_doubt_on_the_others(save):
    path = save("x\tn/1,5\t3.000")
    with pytest.raises(FileError, match=r"could be 3\.0 or 3000; give decimal="):
        tdf.read_csv(path).select("n").collect()
    assert tdf.read_csv(path, decimal=",").collect().to_pydict() == {"x": [1.5], "n": [3000]}


def test_spaces_that_are_no_padding(save):
    commented = tdf.read_csv(save('# by Al, "a, b"/# in May/k,n/ x ,1'))
    assert commented.collect().to_pydict() == {"k": [" x "], "n": [1]}
    spaced = tdf.read_csv(save('a " b" " c"/x  "y"'), separator=" ")
    assert list(spaced.collect().to_pydict().values()) == [["x"], [None], ["y"]]


def test_a_quote_after_a_space_far_below_the_header(save):
    table = tdf.read_csv(save("a, b/" + "1, x/" * 200 + '2, "y, z"')).collect()
    assert table["b"].to_pylist() == ["x"] * 200 + ["y, z"]


@pytest.mark.parametrize(
    ("text", "warns"), [("n/1/2/", True), ("n/1//2", False), ("a,b/,2/", False)]
)
def test_null_rows_at_the_end_of_one_column_give_a_warning(save, caplog, text, warns):
    tdf.read_csv(save(text)).collect()
    assert ("each empty line at its end is a null row" in caplog.text) == warns


def test_counting_needs_no_types(save):
    assert count(tdf.read_csv(save("day,n/01.02.2024,1"))) == 1


def test_a_long_cell_near_the_top(save):
    assert tdf.read_csv(save(f"a,b/{'x' * 200_000},1/y,2")).collect()["b"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"header": 0}, "True or False"),
        ({"separator": "::"}, "one ASCII character"),
        ({"separator": '"'}, "no quote"),
        ({"skip_rows": -1}, "number of lines"),
        ({"encoding": "hex"}, "unknown encoding"),
        ({"decimal": ";"}, "decimal="),
    ],
)
def test_a_mistaken_option(options, words):
    with pytest.raises(FileError, match=words):
        tdf.read_csv("a.csv", **options)


def test_the_options_on_the_command_line(save, capsys):
    command = ["SELECT * FROM t", "--input", str(save("Title/01\t2/3\t4")), "--run"]
    options = ["--skip-rows", "1", "--separator", "tab"]
    assert main([*command, *options]) == 1
    assert "--no-header" in capsys.readouterr().err
    assert main([*command, *options, "--no-header", "--types", "column0:i8"]) == 0
    assert main([*command, *options, "--header"]) == 0
    assert capsys.readouterr().out == "column0,column1\n1,2\n3,4\n" + "01,2\n3,4\n"
