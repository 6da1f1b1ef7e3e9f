"""Parses the arguments of `turbine-compile`, and carries out the command."""

import argparse
import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

import turbine
from turbine import dtypes, formats, progress
from turbine.arrow import arrays
from turbine.cli import display
from turbine.cli.loading import build, is_query, query_of
from turbine.dataframe import DataFrame, from_arrow
from turbine.errors import ExpressionError, TurbineError, suggest
from turbine.expr.node import COLUMN
from turbine.functions.times import buckets, fields, local_time, temporal
from turbine.native.cache import WARMING
from turbine.native.targets import LEVELS
from turbine.planner.columns import References
from turbine.planner.explain import STAGES, ExplainStage
from turbine.profiling import Profile
from turbine.relational.plan import Scan
from turbine.relational.sources import FileScanSource
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.inputs import numbering_rows
from turbine.runtime.program import Program

# The compiler stages to print for each value of --dump-ir. The empty key is for no value.
_DUMPS: dict[str, tuple[ExplainStage, ...]] = {
    **{stage: (stage,) for stage in STAGES},
    "all": STAGES,
    "": ("plan", "source", "llvm"),
}

_LEVEL_ALIASES = {"avx2": "x86-64-v3", "avx512": "x86-64-v4", "aarch64": "neon", "arm64": "neon"}

_EXAMPLES = """examples:
  turbine-compile 'price * (1 - discount)' --schema price:f64,discount:f64 --dump-ir
  turbine-compile 'lower(host) AS host' size --where 'status >= 500' --input log.parquet --run
  turbine-compile 'count(*) AS n' 'avg(size) AS size' --group-by status --input log.csv --run
  turbine-compile 'SELECT host, sum(size) FROM log GROUP BY host' --input log.csv --run
  turbine-compile rules.py:is_bot --input log.jsonl --run --output bots.csv
  turbine-compile --warm job.py --cpu x86-64-v3 -- --an-option-of-the-script"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="turbine-compile",
        description="Compile expressions to native kernels; show them, or run them on a file.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "exprs",
        nargs="+",
        metavar="EXPR",
        help="SQL [AS name], file.py:name, module:name, or a query",
    )
    add("--where", metavar="EXPR", help="keep only the rows where this is true")
    add("--group-by", action="append", default=[], metavar="EXPR", help="a key for aggregates")
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--schema", metavar="NAME:TYPE,...", help="such as price:f64,ua:str")
    data.add_argument(
        "--input",
        action="append",
        metavar="FILE",
        help="Parquet, Arrow, CSV or JSON: a file, folder, quoted glob or URL; may be repeated",
    )
    add(
        "--dump-ir",
        nargs="?",
        metavar="STAGE",
        help=f"print {', '.join(STAGES)} or all; by default the plan, source and LLVM IR",
    )
    add("--run", action="store_true", help="run on the input and print the result")
    add("--profile", action="store_true", help="run, then give each stage's time and rows")
    add("--output", metavar="FILE", help="write the result, or else the dump, here")
    add("--warm", action="store_true", help="fill the cache, from a script.py or the expressions")
    add(
        "--cpu",
        action="append",
        default=[],
        type=lambda name: _LEVEL_ALIASES.get(name.lower(), name.lower()),
        choices=LEVELS,
        help="a level of CPU to warm the cache for; may be repeated (default: the usual ones)",
    )
    add("--version", action="version", version=f"turbine {turbine.__version__}")
    add = parser.add_argument_group("reading CSV and JSON Lines").add_argument
    add("--types", default="", metavar="NAME:TYPE,...", help="types to use instead of inferring")
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, if it is unclear")
    add("--separator", type=_separator, metavar="CHARACTER", help="such as ';', or 'tab'")
    add("--skip-rows", type=int, metavar="N", help="the number of lines above the header")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns; if not, they are column0, column1...",
    )
    return parser


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    words, for_script = [], []
    if "--warm" in argv and "--" in argv:
        argv, for_script = argv[: argv.index("--")], list(argv[argv.index("--") + 1 :])
    for word, following in zip(argv, [*argv[1:], None], strict=False):
        if word == "--dump-ir" and following not in _DUMPS:
            word += "="  # otherwise argparse would take the next expression as the stage
        elif word.startswith("-") and not word.startswith("--") and word != "-h":
            # So that argparse does not take an expression such as -x for an option.
            word = f" {word}"
        words.append(word)
    args = parser.parse_intermixed_args(words)
    if args.dump_ir is not None and args.dump_ir not in _DUMPS:
        parser.error(f"--dump-ir takes {', '.join(STAGES)} or all, not {args.dump_ir!r}")
    if args.cpu and not args.warm:
        parser.error("--cpu goes with --warm")
    args.script = [*args.exprs, *for_script] if args.warm and args.exprs[0].endswith(".py") else []
    if not (args.script or args.schema is not None or args.input):
        parser.error("one of the arguments --schema --input is required")
    args.run |= args.profile or (args.output is not None and args.dump_ir is None)
    if args.run and args.input is None:
        parser.error("running needs data: give --input FILE instead of --schema")
    return args


def main(argv: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    args = _parse_arguments(argv)
    try:
        with (
            Profile() if args.profile else contextlib.nullcontext() as profile,
            progress.show_bar(),
        ):
            if args.warm and WARMING not in os.environ:
                _warm(args, argv)
            else:
                _execute(args)
        if profile:
            print(profile, file=sys.stderr)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader closed the pipe early, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (TurbineError, OSError) as error:
        print(f"turbine-compile: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _warm(args: argparse.Namespace, argv: Sequence[str]) -> None:
    """Run a script, or this command, in a process that stores its code for other CPUs too."""
    from turbine.cli import warming

    if args.script:
        warming.warm_script(args.script[0], args.script[1:], args.cpu)
    else:
        warming.warm_command([*argv, *(["--run"] if args.input else [])], args.cpu)


def _execute(args: argparse.Namespace) -> None:
    """Compile the expressions or the query, and show or run them as the arguments ask."""
    if is_query(args.exprs[0]):
        return _execute_query(args)
    job = build(args.exprs, args.group_by, args.where)
    if args.input is None:
        source = formats.OpenedFiles(dtypes.resolve_schema(args.schema), list)
    else:
        options = replace(_read_options(args, job.references), encoded=isinstance(job, Aggregator))
        source = formats.open_source(args.input, job.references, options)
    try:
        job.explain(source.schema)
    except ExpressionError as error:
        notes = [note for name, note in source.notes.items() if name.lower() in str(error).lower()]
        raise ExpressionError("\n  ".join([str(error), *notes])) from None

    if args.dump_ir is None and not args.run:
        _results(job, formats.OpenedFiles(source.schema, list))  # compiles, and so fills the cache
    return _report(
        args,
        job.references,
        functools.partial(job.explain, source.schema),
        lambda: _results(job, source),
    )


def _execute_query(args: argparse.Namespace) -> None:
    if args.exprs[1:] or args.where or args.group_by:
        raise ExpressionError("a query stands alone; put the rest into its own clauses")
    if args.input is None:
        frame = query_of(
            args.exprs[0], from_arrow(arrays.empty_batch(dtypes.resolve_schema(args.schema)))
        )
    else:

        def frame_with(options: formats.ReadOptions) -> DataFrame:
            source = FileScanSource(args.input, formats.find_format(args.input), options)
            return query_of(args.exprs[0], DataFrame(Scan((), source)))

        # Plan the query once to see how it uses each column, which decides how to read the column.
        uses = frame_with(_given_options(args)).references
        frame = frame_with(_read_options(args, uses))

    def results() -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
        reader = frame.to_reader()
        return reader.schema, reader

    if args.warm and not args.run:
        frame.collect()  # of no rows, which compiles it
    _report(args, frame.references, frame.explain, results)


def _report(
    args: argparse.Namespace,
    references: References,
    explain: Callable[[ExplainStage], str],
    results: Callable[[], tuple[pa.Schema, Iterable[pa.RecordBatch]]],
) -> None:
    """Print or write the dumps and the results that the arguments ask for."""
    if args.dump_ir is not None:
        dumps = {stage: explain(stage) for stage in _DUMPS[args.dump_ir]}
        if args.input is not None:
            options = _read_options(args, references)
            for stage in dumps:
                dumps[stage] += formats.explain_decoder(args.input, references, options, stage)
        if args.output is None or args.run:
            display.print_dumps(dumps)
        else:
            formats.write_text(args.output, display.join_dumps(dumps))
    elif not args.run:
        display.print_dumps({"plan": explain("plan")})
    if args.run and args.output is None:
        display.print_rows(*results())
    elif args.run:
        formats.write_file(args.output, *results())


def _results(
    job: Program | Aggregator, source: formats.OpenedFiles
) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    """Run a program or an aggregator on a source, and return the result's schema and batches."""
    empty_batch = arrays.empty_batch(source.schema)
    if isinstance(job, Program):
        return job(empty_batch).schema, job.stream(source.batches())
    for _ in numbering_rows(job.update, itertools.chain([empty_batch], source.batches())):
        pass
    result = job.result()
    return result.schema, result.to_batches()


def _given_options(args: argparse.Namespace) -> formats.ReadOptions:
    """Return the options for reading that the user gave on the command line."""
    layout = {"header": args.header, "separator": args.separator, "skip_rows": args.skip_rows}
    if formats.find_format(args.input) != "csv" and set(layout.values()) != {None}:
        raise ExpressionError("--header, --separator and --skip-rows are only for CSV")
    types = {field.name: field.type for field in dtypes.resolve_schema(args.types)}
    return formats.ReadOptions(types, args.encoding, args.decimal, **layout)


# The functions whose first argument is a date or a timestamp.
_OF_TIMES = {
    *(name for family in (buckets, fields, local_time, temporal) for name in family.__all__),
    *("add_days", "add_months", "epoch", "epoch_ms", "epoch_ns", "epoch_us"),
}


def _read_options(args: argparse.Namespace, references: References) -> formats.ReadOptions:
    """Return the options that were given, plus those that follow from how the columns are used."""
    options, format = _given_options(args), formats.find_format(args.input)
    if format not in formats.TEXT_FORMATS:
        return options
    used = {reference.name.lower() for reference in references.columns}
    if unused := [name for name in options.types if name.lower() not in used]:
        names = formats.column_names(args.input, options, format, enough=unused)
        for name in unused:
            if name.lower() not in map(str.lower, names):
                hint = suggest(name, names, "columns")
                raise ExpressionError(f"--types names {name!r}, which is not used or read; {hint}")
    uses = [
        (node.function, node.args[0].options["name"])
        for node in references.nodes
        if node.args and node.args[0].function == COLUMN
    ]
    # A column that the user parses with a format of their own must reach it as text.
    parsed = {name: dtypes.STR for function, name in uses if function.startswith("parse_ts")}
    as_times = frozenset(name.lower() for function, name in uses if function in _OF_TIMES)
    return replace(options, types={**parsed, **options.types}, times=as_times)
