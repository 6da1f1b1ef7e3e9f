"""`File`, which opens one file on any file system, and the error for a file that is not usable."""

import codecs
import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import pyarrow as pa
from pyarrow import fs

from turbine.errors import TurbineError, without_secrets

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


class FileError(TurbineError):
    """A file cannot be read or written in its format."""

    names_its_file = False  # whether the message already says which file it is about


@dataclass(frozen=True)
class File:
    """A file for a reader to open. It can be pickled, so another process can open it too."""

    filesystem: fs.FileSystem
    path: str  # the path within the file system
    name: str  # the name to show in messages, which holds no credentials
    size: int  # in bytes, as stored
    folders: tuple[str, ...] = ()  # the enclosing folders, which may be keys such as year=2024
    modified_ns: int | None = None  # when it was last written, if its file system says
    server: int = 0  # a hash of its URL's query, which may name a server but also hold a token

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def compression(self) -> str | None:
        return compression_of(self.path)

    @contextlib.contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open the file as a decompressed stream. An error in the block gets the file's name."""
        with (
            wrapping_read_errors(self.name),
            self.filesystem.open_input_stream(self.path, self.compression) as stream,
        ):
            yield stream

    @contextlib.contextmanager
    def open_seekable(self, *, mapped: bool = False) -> Iterator[pa.NativeFile]:
        """Open the file for random access. With `mapped`, a local file is mapped into memory."""
        with wrapping_read_errors(self.name):
            is_mapped = mapped and self.is_local
            opener = pa.memory_map if is_mapped else self.filesystem.open_input_file
            with opener(self.path) as opened:
                yield opened

    @contextlib.contextmanager
    def open_text(self, encoding: str) -> Iterator[TextIO]:
        """Open the file as text, with no byte order mark and with its line endings unchanged."""
        with self.open() as stream:
            try:
                codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
                yield io.TextIOWrapper(stream, codec, newline="")
            except UnicodeError:
                raise wrong_encoding_error(encoding) from None


def wrong_encoding_error(encoding: str) -> FileError:
    return FileError(f"it is not {encoding} text; name its encoding, such as cp1252 or utf-16")


def compression_of(path: str) -> str | None:
    return COMPRESSIONS.get("." + path.rpartition(".")[2].lower())


@contextlib.contextmanager
def wrapping_read_errors(name: str) -> Iterator[None]:
    """Turn an error in the block into a `FileError` that names what was being read."""
    try:
        yield
    except FileNotFoundError:
        raise _error_naming_file(f"there is no file {name}") from None
    except RecursionError:
        raise _error_naming_file(f"cannot read {name}: its values are nested too deeply") from None
    except FileError as error:
        raise (
            error if error.names_its_file else _error_naming_file(f"cannot read {name}: {error}")
        ) from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise _error_naming_file(f"cannot read {name}: {without_secrets(str(error))}") from None


def _error_naming_file(message: str) -> FileError:
    error = FileError(message)
    error.names_its_file = True
    return error
