"""Compiling ahead of time the code that does not depend on a user's program.

    python -m turbine.prebuild [--for-wheel FOLDER]

The package's build runs this. A wheel has code for all the usual levels of CPU, and a source tree
only for this machine's. Any other CPU compiles what it needs. Code that is up to date is kept.
"""

import argparse
import functools
import importlib
import itertools
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turbine import functions as fn
from turbine.codegen.kernels import compiled_kernel, key_of
from turbine.codegen.source import KernelSource
from turbine.native import stores, targets
from turbine.native.routines import Routine
from turbine.planner.plan import KernelStage
from turbine.planner.schedule import MOST_STEPS
from turbine.runtime.program import Program

if TYPE_CHECKING:
    from turbine.native.compiler import Compiled

_PACKAGE = Path(__file__).parent
_DECLARES_ROUTINE = re.compile(r"@routine\b|\broutine\(")


def fixed_routines() -> Iterator[Routine[..., Any]]:
    """Yield every routine that is not generated."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        if _DECLARES_ROUTINE.search(path.read_text("utf-8")):
            parts = path.relative_to(_PACKAGE.parent).with_suffix("").parts
            module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            yield from (each for each in vars(module).values() if type(each) is Routine)


def common_pieces() -> Iterator[KernelSource]:
    """Yield the kernels of single steps that most large programs call, by planning such a one."""
    types = ["i32", "i64", "f64"]
    tests = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge
    arithmetic = operator.add, operator.sub, operator.mul, operator.truediv
    outputs = [fn.starts_with("str", "a"), fn.contains("str", "a"), fn.is_null("str")]
    outputs += (fn.contains("other str", f"word {number}") for number in range(MOST_STEPS))
    for dtype, apply in itertools.product(types, [*tests, *arithmetic]):
        outputs += apply(fn.col(dtype), 7), apply(fn.col(dtype), fn.col(f"other {dtype}"))
    first, second = fn.col("i64") > 0, fn.col("f64") > 0
    outputs += first & second, first | second, ~first, fn.col("f64") * fn.col("i64")
    schema = {
        name: name.removeprefix("other ") for t in [*types, "str"] for name in (t, f"other {t}")
    }
    for stage in Program({str(n): e for n, e in enumerate(outputs)}).binding(schema).plan.stages:
        yield from stage.sources if isinstance(stage, KernelStage) else ()


@functools.cache
def _builders() -> dict[str, Callable[[targets.Target], "Compiled"]]:
    """Return the function that compiles each piece of code, by the code's key in the cache."""
    kernels = {key_of(each): functools.partial(compiled_kernel, each) for each in common_pieces()}
    return {**{each.key: each.compile for each in fixed_routines()}, **kernels}


def prebuild(folder: Path, levels: Sequence[str]) -> None:
    """Make a folder hold the object code for some CPU levels, and no other."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = {
        key: {level: folder / stores.file_name(key, targets.level(level)) for level in levels}
        for key in _builders()
    }
    for stale in set(folder.glob("*.bin")).difference(
        *(paths.values() for paths in wanted.values())
    ):
        stale.unlink()
    missing = [key for key, paths in wanted.items() if not all(map(Path.exists, paths.values()))]
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(_build, missing, map(wanted.get, missing), chunksize=4))


def _build(key: str, paths: dict[str, Path]) -> None:
    for level, path in paths.items():
        stores.write_entry(path, _builders()[key](targets.level(level)).object_code())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m turbine.prebuild")
    parser.add_argument("--for-wheel", type=Path, metavar="FOLDER")
    if folder := parser.parse_args().for_wheel:
        prebuild(folder, targets.USUAL_LEVELS)
    else:
        prebuild(stores.PREBUILT, targets.host_levels()[:1])
