"""Compiling the fixed routines ahead of time, which the package's build does.

    python -m turbine.native.prebuild [--folder FOLDER] [LEVEL ...]

With no level, this compiles for this machine's. Routines that are up to date are left as they are.
"""

import argparse
import importlib
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from turbine.native import stores, targets
from turbine.native.routines import Routine, routine_named

_PACKAGE = Path(__file__).parents[1]
_DECLARES_ROUTINE = re.compile(r"@routine\b|\broutine\(")


def fixed_routines() -> list[str]:
    """Return the name of every routine that is not generated."""
    return sorted({each.name for each in _module_members() if type(each) is Routine})


def _module_members() -> Iterator[object]:
    for path in _PACKAGE.rglob("*.py"):
        if _DECLARES_ROUTINE.search(path.read_text("utf-8")):
            parts = path.relative_to(_PACKAGE.parent).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            yield from vars(importlib.import_module(name)).values()


def prebuild(folder: Path, levels: Sequence[str]) -> None:
    """Make a folder hold the object code of each routine for each level, and nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = {
        name: {
            level: folder / stores.file_name(routine_named(name).key, targets.level(level))
            for level in levels
        }
        for name in fixed_routines()
    }
    for stale in set(folder.iterdir()).difference(*(each.values() for each in wanted.values())):
        stale.unlink()
    missing = [item for item in wanted.items() if not all(map(Path.exists, item[1].values()))]
    if missing:
        with ProcessPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            list(pool.map(_build, *zip(*missing, strict=True), chunksize=4))


def _build(name: str, paths: dict[str, Path]) -> None:
    for level, path in paths.items():
        stores.write_entry(path, routine_named(name).compile(targets.level(level)).object_code())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m turbine.native.prebuild")
    parser.add_argument("levels", nargs="*", metavar="LEVEL", help=", ".join(targets.LEVELS))
    parser.add_argument("--folder", type=Path, default=stores.PREBUILT)
    options = parser.parse_args()
    prebuild(options.folder, options.levels or targets.host_levels()[:1])
