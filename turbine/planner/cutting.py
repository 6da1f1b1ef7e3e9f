"""Cutting the steps of a large stage into groups, each of which becomes a call of a small kernel.

Compiling is paid once for each distinct shape of group. So the cuts go where shapes are likely to
repeat and where little is lost: at masks, which take a bit a row, and at values that many steps
read. Each cut depends only on the ops round it, so editing one output leaves the others' alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from turbine.dtypes import BOOL
from turbine.graph import postorder
from turbine.ir.loops import LastValue
from turbine.ir.ops import Op
from turbine.ir.text import Accessor, RoutineCall, is_text

MOST_GROUP_STEPS = 32
_MAX_SHARERS = 4  # a value that more steps read is computed by a group of its own
# With more shapes than this, the groups whose shape is rare are cut into single steps.
_MAX_SHAPES, _MIN_REPEATS = 12, 16


class _Group:
    """Steps that share a kernel. Its `rank` is above that of every group whose results it reads."""

    __slots__ = ("rank", "steps", "weight")

    def __init__(self, rank: int) -> None:
        self.rank, self.weight = rank, 0
        self.steps: list[Op] = []


def is_logic(step: Op) -> bool:
    """Return whether a step only combines masks. A kernel of its own does that a word at a time."""
    return bool(step.detail.is_bitwise and step.type == BOOL)


def weight(step: Op) -> int:
    """Return how many steps an op counts as, in the size of a kernel."""
    return len(step.args) if isinstance(step.detail, RoutineCall) and step.detail.is_variadic else 1


def cut(steps: Sequence[Op]) -> list[list[list[Op]]]:
    """Return a list of stages, each a list of groups of steps, in an order that can be run.

    A stage ends only where text passes between groups, as that needs an Arrow array.
    """
    cutter = _Cutter(steps)
    groups = cutter.groups(singles=())
    shapes = {group: _shape(group) for group in groups if len(group.steps) > 1}
    repeats = Counter(shapes.values())
    if len(repeats) > _MAX_SHAPES:
        rare = (group for group, shape in shapes.items() if repeats[shape] < _MIN_REPEATS)
        cutter.groups(singles=[op for group in rare for op in group.steps])
    return cutter.in_stages()


def _shape(group: _Group) -> tuple[object, ...]:
    """Return a value that is equal for groups that will probably have the same source."""
    return tuple((op.detail, op.type.id, *(arg.kind for arg in op.args)) for op in group.steps)


class _Cutter:
    def __init__(self, steps: Sequence[Op]) -> None:
        self._steps = steps
        self._users: dict[Op, list[Op]] = {op: [] for op in steps}
        self._args = {op: [a for a in dict.fromkeys(op.args) if a in self._users] for op in steps}
        for op, args in self._args.items():
            for arg in args:
                self._users[arg].append(op)
        self._logic = set(filter(is_logic, steps))
        self._group_of: dict[Op, _Group] = {}
        self._singles: set[Op] = set()

    def groups(self, singles: Iterable[Op]) -> list[_Group]:
        """Group the steps, and return the groups but for logic. `singles` join only by text."""
        self._group_of, self._singles = {}, set(singles)
        loops: dict[object, _Group] = {}
        for op in self._steps:
            if isinstance(op.detail, Accessor):  # it reads a struct on its call's stack
                group = self._group_of[op.args[0]]
            elif isinstance(op.detail, LastValue):  # a loop runs once for all of its results
                group = loops.get(op.detail.loop) or self._group_for(op)
                loops[op.detail.loop] = group
            else:
                group = self._group_for(op)
            group.steps.append(op)
            group.weight += weight(op)
            self._group_of[op] = group
        groups = dict.fromkeys(self._group_of[op] for op in self._steps if op not in self._logic)
        by_rank = sorted(groups, key=lambda group: group.rank)
        return [group for group in by_rank if not self._join_only_reader(group)]

    def _belongs_with(self, value: Op, user: Op) -> bool:
        """Return whether a value should stay in registers on its way to a step that reads it."""
        if user in self._logic or value in self._logic:
            return False
        if (value in self._singles or user in self._singles) and not is_text(value.type):
            return False
        return len(self._users[value]) <= (1 if value.type == BOOL else _MAX_SHARERS)

    def _group_for(self, op: Op) -> _Group:
        """Return the group of a step's latest arguments if it can join that, or else a new one."""
        args, group_of = self._args[op], self._group_of
        rank = max([group_of[arg].rank for arg in args]) if args else 0
        if op in self._logic or not args:
            return _Group(rank + 1)
        # Groups of one rank cannot depend on each other, so merging them makes no cycle.
        first, *others = latest = dict.fromkeys(
            group_of[a] for a in args if group_of[a].rank == rank
        )
        wanted = {group_of[arg] for arg in args if self._belongs_with(arg, op)}
        size = sum(group.weight for group in latest) + weight(op)
        if size > MOST_GROUP_STEPS or not wanted.issuperset(latest):
            return _Group(rank + 1)
        for other in others:
            self._move(other, first)
        return first

    def _join_only_reader(self, group: _Group) -> bool:
        """Move a group into the only one that reads its results, if that fits. Say if it moved."""
        reader = None
        for value, user in self._uses_outside(group):
            if reader not in (None, self._group_of[user]) or not self._belongs_with(value, user):
                return False
            reader = self._group_of[user]
        if reader is None or reader.weight + group.weight > MOST_GROUP_STEPS:
            return False
        self._move(group, reader)
        return True

    def _uses_outside(self, group: _Group) -> Iterator[tuple[Op, Op]]:
        for value in group.steps:
            for user in self._users[value]:
                if self._group_of[user] is not group:
                    yield value, user

    def _move(self, group: _Group, into: _Group) -> None:
        into.steps[:0], into.weight = group.steps, into.weight + group.weight
        self._group_of.update(dict.fromkeys(group.steps, into))

    def in_stages(self) -> list[list[list[Op]]]:
        """Put each group soon after those that it reads, so that few results are live at once."""
        group_of, args = self._group_of, self._args
        reads = {
            group: [arg for op in group.steps for arg in args[op] if group_of[arg] is not group]
            for group in dict.fromkeys(group_of.values())
        }
        stages: dict[int, list[list[Op]]] = defaultdict(list)
        stage_of: dict[_Group, int] = {}
        texts = {op for op in self._steps if op not in self._logic and is_text(op.type)}
        for group in postorder(reads, lambda group: map(group_of.__getitem__, reads[group])):
            after = [stage_of[group_of[arg]] + (arg in texts) for arg in reads[group]]
            stage_of[group] = max(after, default=0)
            stages[stage_of[group]].append(group.steps)
        return [stages[number] for number in sorted(stages)]
