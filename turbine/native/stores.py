"""The folders that hold object code: the user's cache, and the code built with the package.

An entry is a checksum, a line of JSON and an object file, so reading one never unpickles.
"""

import contextlib
import hashlib
import json
import logging
import os
from pathlib import Path

from turbine.native.linker import ObjectCode
from turbine.native.targets import Target

PREBUILT = Path(__file__).with_name("prebuilt")
MAX_FILES = 4_000  # in the cache; past this the quarter that was used least recently is deleted
_WRITES_PER_PRUNING = 50


def file_name(key: str, target: Target) -> str:
    """Return the name of the entry for some code. It is the same on every machine."""
    facts = [key, target.triple, target.cpu, target.flags]
    return hashlib.sha256(repr(facts).encode()).hexdigest() + ".bin"


def read_entry(path: Path) -> ObjectCode | None:
    """Return the code in a file, or None if the file is missing or fails its checksum."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if stored[:32] != _checksum(path, stored[32:]):
        return None
    heading, _, image = stored[32:].partition(b"\n")
    return ObjectCode(image, *json.loads(heading))


def write_entry(path: Path, code: ObjectCode) -> None:
    """Write a file of code atomically."""
    entry = f"{json.dumps([code.is_float, code.routines])}\n".encode() + code.image
    temporary = path.with_name(f"{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            temporary.chmod(0o644)  # the folder decides who may read it
            file.write(_checksum(path, entry) + entry)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _checksum(path: Path, entry: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + entry).digest()


class DiskCache:
    """The user's cache. A failure to read it is a miss, and one to write it usually warns."""

    def __init__(self) -> None:
        self._writes, self._has_warned = 0, False

    def read(self, key: str, target: Target) -> ObjectCode | None:
        try:
            path = cache_folder() / _cached_name(key, target)
        except OSError:
            return None
        with contextlib.suppress(OSError):  # so that pruning spares what is in use
            os.utime(path)
        return read_entry(path)

    def write(self, key: str, target: Target, code: ObjectCode, *, is_needed: bool) -> None:
        try:
            folder = cache_folder()
            write_entry(folder / _cached_name(key, target), code)
        except OSError as error:
            if is_needed:
                raise
            if not self._has_warned:
                message = "kernels are not cached on disk (%s); set TURBINE_CACHE_DIR"
                logging.getLogger("turbine").warning(message, error)
            self._has_warned = True
            return
        self._writes += 1
        if self._writes % _WRITES_PER_PRUNING == 1:
            _prune(folder)


def _cached_name(key: str, target: Target) -> str:
    """Return the name of an entry in the cache, which a newer compiler makes anew."""
    import llvmlite

    return file_name(f"{llvmlite.__version__} {key}", target)


def _prune(folder: Path) -> None:
    with contextlib.suppress(OSError):  # another process may be pruning too
        files = list(folder.iterdir())
        if len(files) > MAX_FILES:
            for stale in sorted(files, key=os.path.getmtime)[: MAX_FILES // 4]:
                stale.unlink()


def cache_folder() -> Path:
    """Return the cache's folder. Its files are run, so only this user and root may write there."""
    root = os.environ.get("TURBINE_CACHE_DIR")
    if not root:
        import platformdirs

        root = platformdirs.user_cache_dir("turbine")
    folder = Path(root).expanduser() / "kernels"
    if not folder.is_dir():
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "geteuid") and (status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o22):
        raise PermissionError(f"other users can write to {folder}")
    return folder
