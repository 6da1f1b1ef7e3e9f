"""One file of any file system, and the errors of reading and writing it."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import pyarrow as pa
from pyarrow import fs

from turbine.errors import TurbineError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


class FileError(TurbineError):
    """A file cannot be read or written as what it claims to be."""

    names_its_file = False


@dataclass(frozen=True)
class File:
    """A file that a reader is handed. It pickles, so another process can open it too."""

    filesystem: fs.FileSystem
    path: str  # within the file system
    name: str  # for messages, so it holds no secret
    size: int

    @property
    def compression(self) -> str | None:
        return compression_of(self.path)

    @contextlib.contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """The file's bytes, decompressed. An error in the block is given the file's name."""
        with (
            explaining_read(self.name),
            self.filesystem.open_input_stream(self.path, self.compression) as stream,
        ):
            yield stream

    @contextlib.contextmanager
    def open_text(self, encoding: str) -> Iterator[TextIO]:
        """Like `open`, as text with no byte order mark and with its line ends unchanged."""
        with self.open() as stream:
            try:
                codec = "utf-8-sig" if encoding == "utf-8" else encoding
                yield io.TextIOWrapper(stream, codec, newline="")
            except UnicodeError:
                raise FileError(
                    f"it is not {encoding} text; name its encoding, such as cp1252 or utf-16"
                ) from None


def compression_of(path: str) -> str | None:
    return COMPRESSIONS.get("." + path.rpartition(".")[2].lower())


@contextlib.contextmanager
def explaining_read(name: str) -> Iterator[None]:
    """Turn what goes wrong in the block into a `FileError` that names what was being read."""
    try:
        yield
    except FileNotFoundError:
        raise _named(f"there is no file {name}") from None
    except RecursionError:
        raise _named(f"cannot read {name}: its values are nested too deeply") from None
    except (FileError, OSError, UnicodeError, pa.ArrowException) as error:
        if isinstance(error, FileError) and error.names_its_file:
            raise
        raise _named(f"cannot read {name}: {error}") from None


def _named(message: str) -> FileError:
    error = FileError(message)
    error.names_its_file = True
    return error
