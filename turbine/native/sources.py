"""Digests of source files, so that edited code never runs as its old machine code."""

import functools
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from turbine.graph import postorder

_PACKAGE = Path(__file__).parents[1]
_IMPORTED_AT = time.time()  # before any module that declares native code
# Imports are found by a pattern, because `ast.parse` is slower than loading the machine code.
_IMPORT = re.compile(r"^ *(?:from (turbine[\w.]*) import (\([^)]*\)|.*)|import (turbine\S*))", re.M)


@functools.cache
def digest_of_package() -> str:
    return _digest(sorted(_source_files(str(_PACKAGE))))


def _source_files(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):  # `Path.rglob` takes longer than reading all the files
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.name not in ("__pycache__", "prebuilt") and entry.is_dir():
            yield from _source_files(entry.path)


@functools.cache
def digest_of_module(name: str) -> str:
    """Return a digest of a module, and of all of Turbine that it imports, directly or not."""
    return _digest(postorder([sys.modules[name].__file__ or ""], _files_imported_by))


def forget() -> None:
    """Read the files again from now on, as a module has been reloaded."""
    for function in (digest_of_package, digest_of_module, _read, _files_imported_by):
        function.cache_clear()


def _digest(paths: Iterable[str]) -> str:
    return hashlib.sha256(b"\0".join(map(_read, paths))).hexdigest()


@functools.cache
def _read(path: str) -> bytes:
    """Return a file's source. If it was edited while this process ran, add a random comment.

    The process may have imported either version, so no other one may share its machine code.
    """
    with open(path, "rb", buffering=0) as file:
        source, changed = file.readall(), os.fstat(file.fileno()).st_ctime
    if _IMPORTED_AT < changed <= time.time():
        return source + f"\n# {os.urandom(16).hex()}".encode()
    return source


@functools.cache
def _files_imported_by(path: str) -> list[str]:
    files = []
    for package, names, module in _IMPORT.findall(_read(path).decode()):
        for name in re.findall(r"(\w+)(?: as \w+)?", names) or [""]:
            files.append(_file_of(f"{package}.{name}") or _file_of(package or module))
    return [file for file in dict.fromkeys(files) if file]


@functools.cache
def _file_of(module: str) -> str | None:
    """Return the source file of a module of this package, or None if there is no such module."""
    if not module.startswith("turbine"):
        return None
    path = os.path.join(_PACKAGE, *module.split(".")[1:])
    return next(filter(os.path.isfile, [os.path.join(path, "__init__.py"), f"{path}.py"]), None)
