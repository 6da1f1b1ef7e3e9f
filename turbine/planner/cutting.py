"""Cutting the steps of a large stage into *clusters*, each of which becomes a small kernel's call.

Compiling is paid once for each distinct shape of cluster. So the cuts go where shapes are likely to
repeat and where little is lost: at masks, which take a bit a row, and at values that many steps
read. Each cut depends only on the ops round it, so editing one output leaves the others' alone.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from turbine.dtypes import BOOL
from turbine.graph import postorder
from turbine.ir.loops import LastValue
from turbine.ir.ops import Op
from turbine.ir.text import Accessor, RoutineCall, is_text

MOST_CLUSTER_STEPS = 32
_MAX_SHARERS = 4  # a value that more steps read is computed by a cluster of its own
# With more kinds of cluster than this, those of the rare kinds are cut into single steps.
_MAX_KINDS, _MIN_REPEATS = 12, 16


def combines_masks(step: Op) -> bool:
    """Return whether a step is logic on masks, which a kernel of its own does a word at a time."""
    return bool(step.detail.is_bitwise and step.type == BOOL)


def weight(step: Op) -> int:
    """Return how many steps an op counts as, in the size of a kernel."""
    return len(step.args) if isinstance(step.detail, RoutineCall) and step.detail.is_variadic else 1


def cut(steps: Sequence[Op]) -> list[list[list[Op]]]:
    """Return a list of stages, each a list of clusters of steps, in an order that can be run."""
    graph = _Graph(steps)
    cluster_of = _Clustering(graph, singles=()).cluster_of
    kinds = {each: each.kind() for each in set(cluster_of.values()) if len(each.steps) > 1}
    repeats = Counter(kinds.values())
    if len(repeats) > _MAX_KINDS:
        rare = (cluster for cluster, kind in kinds.items() if repeats[kind] < _MIN_REPEATS)
        cluster_of = _Clustering(graph, {op for each in rare for op in each.steps}).cluster_of
    return _in_stages(graph, cluster_of)


class _Graph:
    """The steps, with the arguments and the users that each has among them."""

    def __init__(self, steps: Sequence[Op]) -> None:
        self.users: dict[Op, list[Op]] = {op: [] for op in steps}
        self.args = {op: [a for a in dict.fromkeys(op.args) if a in self.users] for op in steps}
        for op, args in self.args.items():
            for arg in args:
                self.users[arg].append(op)
        self.logic = set(filter(combines_masks, steps))
        self.texts = {op for op in steps if op not in self.logic and is_text(op.type)}


class _Cluster:
    """Steps that share a kernel. Its `rank` is above that of every cluster that it reads."""

    __slots__ = ("outside_uses", "rank", "steps", "weight")

    def __init__(self, rank: int) -> None:
        self.rank, self.weight = rank, 0
        self.outside_uses = 0  # of its values, by steps that are elsewhere or not yet placed
        self.steps: list[Op] = []

    def kind(self) -> tuple[object, ...]:
        """Return a value that is equal for clusters that will probably have the same source."""
        return tuple((op.detail, op.type.id, *[arg.kind for arg in op.args]) for op in self.steps)


class _Clustering:
    """Puts each step in a cluster. The `singles` join others only to spare writing text."""

    def __init__(self, graph: _Graph, singles: Collection[Op]) -> None:
        self._graph, self._singles = graph, singles
        self.cluster_of: dict[Op, _Cluster] = {}
        cluster_of, first_results = self.cluster_of, dict[object, Op]()
        for op, args in graph.args.items():
            if not args and not isinstance(op.detail, LastValue):
                cluster = _Cluster(0)
            elif op in graph.logic:
                cluster = _Cluster(1 + max([cluster_of[arg].rank for arg in args]))
            elif isinstance(op.detail, Accessor):  # it reads a struct on its call's stack
                cluster = cluster_of[op.args[0]]
            elif isinstance(op.detail, LastValue):  # a loop runs once for all of its results
                first = first_results.setdefault(op.detail.loop, op)
                cluster = self._cluster_for(op) if first is op else cluster_of[first]
            else:
                cluster = self._cluster_for(op)
            cluster.steps.append(op)
            cluster.weight += weight(op)
            cluster.outside_uses += len(graph.users[op])
            for arg in args:
                cluster.outside_uses -= cluster_of[arg] is cluster
            cluster_of[op] = cluster

    def _cluster_for(self, op: Op) -> _Cluster:
        """Return the cluster for a step, into which those of its arguments are merged if they can.

        Two merges can make no cycle: that of the clusters with the highest rank, which cannot
        depend on each other, and that of a cluster which nothing else reads.
        """
        args = self._graph.args[op]
        read = [self.cluster_of[arg] for arg in args]
        wanted = {self.cluster_of[arg]: None for arg in args if self._belongs_with(arg, op)}
        rank = max([each.rank for each in read], default=0)
        latest = {each: None for each in read if each.rank == rank}
        room = MOST_CLUSTER_STEPS - weight(op)
        private = [each for each in wanted if each.outside_uses == read.count(each)]
        # Text comes first, since cutting there costs the most.
        private.sort(key=lambda each: (each.steps[-1] not in self._graph.texts, each.weight))
        size = sum(each.weight for each in {*latest, *private})
        if latest and latest.keys() <= wanted.keys() and size <= room:
            cluster, *others = {**latest, **dict.fromkeys(private)}
        else:
            cluster, others = _Cluster(rank + 1), private
        for other in others:
            if cluster.weight + other.weight <= room:
                cluster.steps += other.steps
                cluster.weight += other.weight
                cluster.outside_uses += other.outside_uses
                self.cluster_of.update(dict.fromkeys(other.steps, cluster))
        return cluster

    def _belongs_with(self, value: Op, user: Op) -> bool:
        """Return whether a value should stay in registers on its way to a step that reads it."""
        graph = self._graph
        is_single = value in self._singles or user in self._singles
        if value in graph.logic or (is_single and value not in graph.texts):
            return False
        return len(graph.users[value]) <= (1 if value.type == BOOL else _MAX_SHARERS)


def _in_stages(graph: _Graph, cluster_of: dict[Op, _Cluster]) -> list[list[list[Op]]]:
    """Put the clusters in order, each just before its first reader, so that few values are live.

    Text passes between clusters only as an Arrow array, and so from one stage to a later one.
    """
    reads: dict[_Cluster, list[Op]] = {}
    for op, cluster in cluster_of.items():
        reads.setdefault(cluster, []).extend(
            [a for a in graph.args[op] if cluster_of[a] is not cluster]
        )
    order = postorder(reads, lambda cluster: map(cluster_of.__getitem__, reads[cluster]))
    stage_of = dict.fromkeys(order, 0)
    if graph.texts:
        for cluster in order:
            after = [stage_of[cluster_of[arg]] + (arg in graph.texts) for arg in reads[cluster]]
            stage_of[cluster] = max(after, default=0)
        latest: dict[_Cluster, int] = {}
        for cluster in reversed(order):
            stage_of[cluster] = latest.get(cluster, stage_of[cluster])
            for arg in reads[cluster]:
                bound = stage_of[cluster] - (arg in graph.texts)
                latest[cluster_of[arg]] = min(bound, latest.get(cluster_of[arg], bound))
    stages: dict[int, list[list[Op]]] = defaultdict(list)
    position = {op: number for number, op in enumerate(cluster_of)}
    for cluster in order:
        cluster.steps.sort(key=position.__getitem__)
        stages[stage_of[cluster]].append(cluster.steps)
    return [stages[number] for number in sorted(stages)]
