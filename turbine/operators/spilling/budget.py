"""The memory budget of a run, which the operators that hold rows share."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from turbine.errors import MemoryBudgetError, TurbineError

VARIABLE = "TURBINE_MEMORY_BUDGET"

_DEFAULT_SHARE = 0.5  # of the process's memory; the rest is for inputs, results and batches
_SPILLING_SHARE = 0.75  # of what is free, that an operator may take if it could spill instead
_BLOCKS, _SMALLEST_BLOCK, _LARGEST_BLOCK = 512, 1 << 12, 1 << 22
_UNITS = {"b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}

_chosen: int | None = None


def set_memory_budget(size: int | str | None) -> None:
    """Set the memory in which each later run of a frame may hold rows, such as "4GB".

    None restores the default: `TURBINE_MEMORY_BUDGET`, or else half of the process's memory.
    """
    global _chosen
    _chosen = None if size is None else _parse(size, "a memory budget")


def memory_budget() -> int:
    """Return the memory in which a run of a frame may hold rows, in bytes."""
    if _chosen:
        return _chosen
    text = os.environ.get(VARIABLE)
    return _parse(text, VARIABLE) if text else _default_budget()


def _parse(size: object, what: str) -> int:
    found = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *([a-z]*)", str(size).strip().lower())
    count = int(float(found[1]) * _UNITS.get(found[2] or "b", 0)) if found else 0
    if not count:
        raise TurbineError(f'{what} is a number of bytes, or a size such as "4GB", not {size!r}')
    return count


@functools.cache
def _default_budget() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(_DEFAULT_SHARE * min([installed, *cgroup_limits(Path("/"))]))


def cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of the process's control groups and of those above them."""
    mount = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            folder, name = mount, "memory.max"
        elif "memory" in controllers.split(","):
            folder, name = mount / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        texts = (_read(folder / each / name).strip() for each in (group, *group.parents))
        yield from (int(text) for text in texts if text.isdigit())


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


class Budget:
    """The bytes that one run's operators may hold between them."""

    def __init__(self) -> None:
        self.limit = self.free = memory_budget()
        # Spilled rows are written and read in blocks of about this size.
        self.block_bytes = min(max(self.limit // _BLOCKS, _SMALLEST_BLOCK), _LARGEST_BLOCK)

    @contextlib.contextmanager
    def reservation(self, title: str) -> Iterator["Reservation"]:
        """Open a reservation of nothing, for the step that has this title in `explain`."""
        reservation = Reservation(self, title)
        try:
            yield reservation
        finally:
            reservation.release()


class Reservation:
    """The part of a budget that one step has."""

    def __init__(self, budget: Budget, title: str) -> None:
        self._budget, self._title, self._size = budget, title, 0

    def try_resize(self, size: int) -> bool:
        """Hold this many bytes in all, unless that would leave too few for the other steps."""
        if fits := size <= max(self._size, _SPILLING_SHARE * (self._budget.free + self._size)):
            self._resize(size)
        return fits

    def require(self, size: int, why: str) -> None:
        """Hold this many bytes in all, or raise an error that says `why` they cannot be spilled."""
        limit, available = self._budget.limit, self._budget.free + self._size
        if size > available:
            others = f", of which other steps hold {_shown(limit - available)}"
            raise MemoryBudgetError(
                f"the step {self._title!r} needs at least {_shown(size)}, and cannot spill to disk "
                f"because {why}. The memory budget is {_shown(limit)}"
                f"{others * (available < limit)}; raise it with "
                f"turbine.dataframe.set_memory_budget() or {VARIABLE}"
            )
        self._resize(size)

    def release(self) -> None:
        self._resize(0)

    def _resize(self, size: int) -> None:
        self._budget.free += self._size - size
        self._size = size


def _shown(size: int) -> str:
    unit = next((name for name in ("GB", "MB") if size >= _UNITS[name.lower()]), "kB")
    return f"{size / _UNITS[unit.lower()]:,.1f} {unit}"
