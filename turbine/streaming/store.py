"""Where an app keeps its checkpoints, and how it keeps other processes out."""

import contextlib
import copy
import hashlib
import os
import re
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import filelock
import pyarrow as pa
from pyarrow import fs

from turbine.errors import TurbineError

LOCK_WAIT_SECONDS = 3.0  # for a process that is just stopping
HEARTBEAT_SECONDS = 2.0  # of a lease, which lapses after three are missed
LONGEST_STEM = 255 - len(".arrow.draft")
NUMBERED = r"(\d{12})-[0-9a-f]{16}\.arrow"


def _escaped(text: str) -> str:
    name = quote(text, safe="")
    return name.replace(".", "%2E") if name.startswith(".") else name


def file_name(*texts: str, longest: int) -> str:
    """Any texts as one harmless part of a path."""
    name = "@".join(map(_escaped, texts))
    digest = hashlib.sha256(name.encode()).hexdigest()[:32]
    return name if len(name) <= longest else f"{name[:100]}+{digest}"


class DiscardedError(TurbineError):
    """A file was removed while it was being written."""


@contextlib.contextmanager
def writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TurbineError(
            f"cannot write {path}: {error}. Once that is put right, the next run goes on from "
            "the last checkpoint"
        ) from None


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
        self.path = f"{root.rstrip('/')}/" * bool(root) + file_name(app_id, longest=255)
        self.app_id = app_id
        self.is_local = isinstance(self._files, fs.LocalFileSystem)
        self._files.create_dir(self.path)

    def child(self, name: str) -> "Folder":
        child = copy.copy(self)
        child.path = f"{self.path}/{name}"
        with writing(child.path):
            self._files.create_dir(child.path)
            if self.is_local:
                sync(self.path)
        return child

    def versions(self) -> dict[str, Any]:
        """For each file, something that differs once it is written again."""
        found = self._files.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return {info.base_name: (info.mtime_ns, info.size) for info in found if info.is_file}

    def read(self, name: str) -> bytes | None:
        try:
            with self._files.open_input_file(f"{self.path}/{name}") as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes | pa.Buffer, draft_suffix: str = "draft") -> None:
        """Replace a file, whole or not at all."""
        path = f"{self.path}/{name}"
        draft = f"{path}.{draft_suffix}"
        with writing(path):
            with self._files.open_output_stream(draft, compression=None) as file:
                file.write(data)
            try:
                if self.is_local:
                    sync(draft)
                self._files.move(draft, path)
            except FileNotFoundError:
                raise DiscardedError(f"{draft} was removed while it was written") from None
            if self.is_local:
                sync(self.path)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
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
        self._folder, self._stem = folder, file_name(topic, handler, longest=LONGEST_STEM)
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

    def home(self) -> Folder:
        """Where the workers of a consumer group keep their files instead."""
        return self._folder.child(self._stem + ".group")

    def remove(self) -> None:
        self._folder.remove(f"{self._stem}.arrow")

    def load(self) -> bytes | None:
        return self._folder.read(f"{self._stem}.arrow")

    def save(self, checkpoint: pa.Buffer) -> None:
        if self._lease and not self._lease.is_held():
            raise self._in_use()
        self._folder.write(f"{self._stem}.arrow", checkpoint)


class Shelf:
    """Checkpoints that are never replaced. Each is numbered above the one that it follows."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self.path, self.read = folder, folder.path, folder.read
        self._number = max(self._numbers().values(), default=0)

    def _numbers(self) -> dict[str, int]:
        """Of drafts too."""
        matches = (re.match(NUMBERED, name) for name in self._folder.versions())
        return {match.string: int(match[1]) for match in matches if match}

    def oldest(self) -> bytes | None:
        """Later ones may never have been committed."""
        names = [name for name in self._numbers() if name.endswith(".arrow")]
        return self.read(min(names)) if names else None

    def add(self, checkpoint: pa.Buffer) -> str:
        self._number += 1
        name = f"{self._number:012}-{secrets.token_hex(8)}.arrow"
        self._folder.write(name, checkpoint)
        return name

    def clear_up_to(self, kept: str) -> None:
        """Remove what came before one. Those of a successor come after it, however late this is."""
        for name, number in self._numbers().items():
            if name != kept and number <= int(kept.partition("-")[0]):
                self._folder.remove(name)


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
            with contextlib.suppress(OSError, TurbineError):  # a checkpoint would report it
                if not self.is_held():
                    return
                self._renew()

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        with contextlib.suppress(OSError):  # it would lapse
            if self.is_held():
                self._folder.remove(self._name)
