"""Where an app keeps its checkpoints, and how it keeps other processes out."""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import filelock
import pyarrow as pa
from pyarrow import fs

from turbine.errors import TurbineError

LOCK_WAIT_SECONDS = 3.0  # for a process that is just stopping
HEARTBEAT_SECONDS = 2.0  # of a lease, which lapses after three are missed


def file_name(text: str) -> str:
    """Any text as one harmless part of a path."""
    name = quote(text, safe="")
    return name.replace(".", "%2E") if name.startswith(".") else name


class Folder:
    """An app's folder, on any file system that pyarrow has."""

    def __init__(self, state_dir: "str | os.PathLike[str] | fs.FileSystem", app_id: str) -> None:
        try:
            self._open(state_dir, app_id)
        except (OSError, pa.ArrowException) as error:
            raise TurbineError(f"cannot keep state in state_dir: {error}") from None

    def _open(self, state_dir: "str | os.PathLike[str] | fs.FileSystem", app_id: str) -> None:
        if isinstance(state_dir, fs.FileSystem):
            self._files, root = state_dir, ""
        elif isinstance(state_dir, str) and "://" in state_dir:
            self._files, root = fs.FileSystem.from_uri(state_dir)
        else:
            self._files, root = (
                fs.LocalFileSystem(),
                Path(state_dir).expanduser().absolute().as_posix(),
            )
        self.path = f"{root.rstrip('/')}/" * bool(root) + file_name(app_id)
        self.is_local = isinstance(self._files, fs.LocalFileSystem)
        self._files.create_dir(self.path)

    def read(self, name: str) -> bytes | None:
        try:
            with self._files.open_input_file(f"{self.path}/{name}") as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        """Replace a file, whole or not at all."""
        path = f"{self.path}/{name}"
        with self._files.open_output_stream(f"{path}.draft", compression=None) as file:
            file.write(data)
        if self.is_local:
            sync(f"{path}.draft")
        self._files.move(f"{path}.draft", path)
        if self.is_local:
            sync(self.path)

    def remove(self, name: str) -> None:
        self._files.delete_file(f"{self.path}/{name}")


def sync(path: str | Path) -> None:
    """Make a file, or a folder's list of files, outlast a power cut."""
    if os.name == "nt" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Store:
    """One subscription's checkpoint, which only the process that has claimed it may write."""

    def __init__(self, folder: Folder, topic: str, handler: str) -> None:
        self._folder, self._stem = folder, f"{file_name(topic)}@{file_name(handler)}"
        self.path = f"{folder.path}/{self._stem}.arrow"
        self._lease: _Lease | None = None

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        if not self._folder.is_local:
            self._lease = _Lease(self._folder, f"{self._stem}.lease")
        lock = self._lease or filelock.FileLock(f"{self._folder.path}/{self._stem}.lock")
        try:
            lock.acquire(timeout=LOCK_WAIT_SECONDS)
        except TimeoutError:
            raise self._in_use() from None
        try:
            yield
        finally:
            lock.release()

    def _in_use(self) -> TurbineError:
        return TurbineError(
            f"another process is using {self.path}; stop it, or give this one its own app_id"
        )

    def load(self) -> bytes | None:
        return self._folder.read(f"{self._stem}.arrow")

    def save(self, checkpoint: pa.Buffer) -> None:
        if self._lease and not self._lease.is_held():
            raise self._in_use()
        self._folder.write(f"{self._stem}.arrow", checkpoint)


class _Lease:
    """A lock for file systems that have none: a file that its holder keeps changing."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name
        self._token = secrets.token_hex(16).encode()
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="turbine-lease", daemon=True)

    def acquire(self, timeout: float) -> None:
        if (seen := self._folder.read(self._name)) is not None:
            time.sleep(max(timeout, 3 * HEARTBEAT_SECONDS))
            if self._folder.read(self._name) not in (seen, None):
                raise TimeoutError
        self._renew()
        time.sleep(HEARTBEAT_SECONDS / 4)  # of two that start together, the later writer wins
        if not self.is_held():
            raise TimeoutError
        self._heart.start()

    def is_held(self) -> bool:
        return (self._folder.read(self._name) or b"").startswith(self._token)

    def _renew(self) -> None:
        self._folder.write(self._name, self._token + secrets.token_hex(8).encode())

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):  # a checkpoint would report it
                if not self.is_held():
                    return
                self._renew()

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        with contextlib.suppress(OSError):  # it would lapse
            if self.is_held():
                self._folder.remove(self._name)
