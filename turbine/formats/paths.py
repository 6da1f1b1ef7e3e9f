"""Finds the files that a path, folder, glob, URL or list of them refers to."""

import contextlib
import contextvars
import fnmatch
import functools
import itertools
import logging
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias

import pyarrow as pa
from pyarrow import fs

from turbine.errors import without_secrets
from turbine.formats.files import COMPRESSIONS, File, FileError, wrapping_read_errors

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]

FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
TEXT_FORMATS = ("csv", "jsonl")

_URL = re.compile(r"([a-zA-Z][\w+.-]+://[^/?]*)([^?]*)(.*)", re.DOTALL)  # host, path and query
_WILDCARD = re.compile(r"[*?[]")

_log = logging.getLogger("turbine")


@dataclass(frozen=True)
class Location:
    """A place in a file system, which need not exist."""

    filesystem: fs.FileSystem
    path: str
    name: str  # the name to show in messages, which holds no credentials
    server: int = 0  # as in `File`

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)


def listed(paths: Paths) -> list[str]:
    """Return one path or several as a list of strings."""
    is_list = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    items = list(paths) if is_list else [paths]  # type: ignore[arg-type]
    if not items:
        raise FileError("the list of files is empty")
    return list(map(_as_text, items))


def _as_text(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"a file is named by a path or a URL, not by a {type(path).__name__}")
    if not os.fspath(path):
        raise FileError("the path is empty")
    return os.fsdecode(path)


def shown(paths: Paths) -> str:
    """Return the paths as a message shows them.

    A URL's query is left out, as it may hold a token.
    """
    first, *others = listed(paths)
    if _URL.fullmatch(first):
        first = without_secrets(first, first).partition("?")[0]
    return f"{first} and {len(others)} more" if others else first


def locate(path: PathLike) -> Location:
    """Resolve a path or URL to a file system and a path within it."""
    text = _as_text(path)
    name, url = shown(text), _URL.fullmatch(text)
    if url is None:
        if re.match(r"(s3|gs|gcs|abfss?|hdfs):/", text):
            raise FileError("give a URL as text, since a Path turns its // into /")
        return Location(
            fs.LocalFileSystem(), Path(os.path.expanduser(text)).absolute().as_posix(), name
        )
    host, inside, query = url.groups()
    # A bucket has no port, so a colon with no @ after it means that a / or ? in the secret key
    # ended the host early.
    if re.fullmatch(r"s3://[^@]*:[^@]*", host):
        raise FileError("cannot open the URL: write / as %2F and ? as %3F in its secret key")
    # Arrow's own parser refuses spaces and brackets, and decodes escapes. fsspec does neither.
    is_for_fsspec = host.startswith(("fsspec+", "hf:"))
    encoded = text if is_for_fsspec else host + urllib.parse.quote(inside, safe="/%:@=") + query
    try:
        filesystem, inside = fs.FileSystem.from_uri(encoded)
    except (OSError, ImportError, ValueError, pa.ArrowException) as error:
        problem = without_secrets(str(error).replace(encoded, name), text)
        raise FileError(f"cannot open {name}: {problem}") from None
    return Location(filesystem, inside.rstrip("/") or "/", name, hash(query))


def extension(path: str) -> str | None:
    """Return the extension that gives the format, ignoring one for compression."""
    return _extension_of_name(path.rstrip("/").rpartition("/")[2])


@functools.lru_cache(1 << 12)  # each listing of a folder asks several times for each of its files
def _extension_of_name(name: str) -> str | None:
    suffixes = [suffix.lower() for suffix in PurePosixPath(name).suffixes]
    suffixes = [suffix for suffix in suffixes if suffix not in (*COMPRESSIONS, ".gzip", ".snappy")]
    return suffixes[-1] if suffixes else None


def format_of(path: str, name: str) -> str:
    """Return the format that a path's extension indicates. `name` is shown in the error."""
    format = FORMATS.get(extension(path) or "")
    if format is None:
        raise FileError(f"cannot tell the format of {name}; end its name in {', '.join(FORMATS)}")
    return format


def find_format(paths: Paths) -> str:
    """Return the format that the files' extensions indicate."""
    formats = {format for path in listed(paths) for format in _formats_at(locate(path))}
    if len(formats) > 1:
        mix = " and ".join(sorted(formats))
        raise FileError(f"{shown(paths)} has {mix} files; choose one format, as in 'data/*.csv'")
    return formats.pop()


def _formats_at(location: Location) -> Iterator[str]:
    """Yield the formats of the files at a location, going by their extensions."""
    with wrapping_read_errors(location.name):
        is_folder = location.filesystem.get_file_info(location.path).type == fs.FileType.Directory
        if extension(location.path) and not (is_folder or _WILDCARD.search(location.name)):
            matches = [fs.FileInfo(location.path, fs.FileType.File)]
        else:
            matches = _matches(location)
        folders = [
            _files_under(location.filesystem, info.path) for info in matches if not info.is_file
        ]
    yield from (format_of(info.path, _name(location, info)) for info in matches if info.is_file)
    for infos in folders:  # a folder counts as Parquet, unless it has only other formats
        known = set(filter(None, map(_table_format, infos)))
        yield from {"parquet"} if "parquet" in known or not known else known


class _Listing(NamedTuple):
    files: list[File]
    left_out: list[str]  # for each folder that has files of other formats, their names


_listings = contextvars.ContextVar[dict[tuple[str, ...], _Listing]]("listings")


@contextlib.contextmanager
def listing_once() -> Iterator[None]:
    """Within the block, answer each repeated search for files with what the first one found."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def find_files(paths: Paths, format: str, *, warns: bool = True) -> list[File]:
    """Return the files to read. A list keeps its order, and a folder or glob is sorted by path."""
    texts, known = listed(paths), _listings.get({})
    if (listing := known.get(key := (format, *texts))) is None:
        listing = _Listing([], [])
        for text in texts:
            listing.files.extend(_files_at(locate(text), format, len(texts) > 1, listing.left_out))
        known[key] = listing
    for names in listing.left_out if warns else ():
        _log.warning("left out %s, for having another extension", names)
    return list(listing.files)


def _files_at(
    location: Location, format: str, is_one_of_many: bool, left_out: list[str]
) -> Iterator[File]:
    """Yield the files at one location, each with the folders that may give it keys."""
    filesystem = location.filesystem
    found: dict[str, fs.FileInfo] = {}
    with wrapping_read_errors(location.name):
        matches = _matches(location)
        for match in matches:
            infos = [match] if match.is_file else _of_format(location, match.path, format, left_out)
            found |= {info.path: info for info in infos}
        if not found:
            kind = {"parquet": "Parquet", "arrow": "Arrow", "csv": "CSV", "jsonl": "JSON"}[format]
            raise FileError(f"it has no {kind} files")
    # A folder's name gives a column only if it can tell one file from another.
    is_alone = matches[0].path == location.path and not is_one_of_many
    for path, info in sorted(found.items()):
        name = _name(location, info)
        written = path if _URL.fullmatch(name) else name
        folders = (path.removeprefix(location.path) if is_alone else written).split("/")[:-1]
        yield File(
            filesystem, path, name, info.size, tuple(folders), info.mtime_ns, location.server
        )


def _name(location: Location, info: fs.FileInfo) -> str:
    """Return a file's name for messages, starting with the path as the user wrote it."""
    if (path := info.path).startswith(location.path + "/"):
        return location.name.rstrip("/") + str(path).removeprefix(location.path)
    ours, theirs = location.path.split("/"), path.split("/")
    if ours == theirs:
        return location.name
    pairs = enumerate(zip(ours, theirs, strict=False))
    shared = next((n for n, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
    written = location.name.rstrip("/").split("/")
    return "/".join([*written[: len(written) - len(ours) + shared], *theirs[shared:]])


def _matches(location: Location) -> list[fs.FileInfo]:
    """Return what is at a location. It is treated as a glob only if nothing has that exact name."""
    info = location.filesystem.get_file_info(location.path)
    if info.type != fs.FileType.NotFound:
        return [info]
    if not _WILDCARD.search(location.name):
        raise FileNotFoundError
    # The working folder is not part of the pattern, even if its name has wildcards.
    parts = location.path.split("/")
    own = max(0, len(parts) - len(PurePosixPath(location.name).parts))
    start = next((n for n in range(own, len(parts)) if _WILDCARD.search(parts[n])), 0)
    if not start:
        raise FileNotFoundError
    matches = list(_glob(location.filesystem, "/".join(parts[:start]) or "/", parts[start:]))
    if not matches:
        raise FileNotFoundError
    return matches


def _glob(filesystem: fs.FileSystem, folder: str, patterns: list[str]) -> Iterator[fs.FileInfo]:
    """Yield what matches the remaining parts of a pattern, below a folder."""
    pattern, *rest = patterns
    if pattern == "**" and rest:
        yield from _glob(filesystem, folder, rest)
        rest = patterns
    for info in filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True)):
        name = info.base_name
        # A file such as _2024.csv is data when the pattern asks for its extension.
        is_asked_for = pattern[0] == name[0] or (
            info.is_file and name[0] == "_" and pattern[-1] != "*"
        )
        if (_is_hidden(name) and not is_asked_for) or not fnmatch.fnmatchcase(name, pattern):
            continue
        if not rest:
            yield info
        elif info.type == fs.FileType.Directory:
            yield from _glob(filesystem, info.path, rest)


def _is_hidden(name: str) -> bool:
    """Return whether a name is a writer's metadata, such as _SUCCESS, .crc or _temporary."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _has_hidden_part(path: str) -> bool:
    may_have = "/." in path or "/_" in path or path.startswith((".", "_"))
    return may_have and any(map(_is_hidden, path.split("/")))


def _files_under(filesystem: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    return [
        info
        for info in filesystem.get_file_info(fs.FileSelector(folder, recursive=True))
        if info.is_file and not _has_hidden_part(info.path.removeprefix(folder))
    ]


def _table_format(info: fs.FileInfo) -> str | None:
    """Return the format of a file in a folder. There, .txt is more often a note than a table."""
    suffix = extension(info.path)
    return None if suffix == ".txt" else FORMATS.get(suffix or "")


def _of_format(
    location: Location, folder: str, format: str, left_out: list[str]
) -> list[fs.FileInfo]:
    """Return a folder's files that have the format's extension, or all of them if none has it.

    The names of any others are added to `left_out`.
    """
    infos = _files_under(location.filesystem, folder)
    if not any(_table_format(info) == format for info in infos):
        return infos

    def is_kept(info: fs.FileInfo) -> bool:
        # Hive gives its Parquet files no extension.
        return _table_format(info) == format or (format == "parquet" and not extension(info.path))

    kept = list(map(is_kept, infos))
    if not all(kept):
        others = sorted(_name(location, i) for i, k in zip(infos, kept, strict=True) if not k)
        left_out.append(shown(others))
    return list(itertools.compress(infos, kept))
