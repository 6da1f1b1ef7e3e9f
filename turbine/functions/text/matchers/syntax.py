"""Parses a pattern that RE2 has accepted into a tree whose leaves match bytes of UTF-8."""

import functools
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from turbine.functions.text.tokens import (
    NAMES_NON_ASCII,
    TOKEN,
    changed_flags,
    repeat_counts,
    unescaped,
)

ByteSet: TypeAlias = frozenset[int]

ASCII, NOT_ASCII = frozenset(range(0x80)), frozenset(range(0x80, 0x100))
CONTINUATION = frozenset(range(0x80, 0xC0))  # the bytes of a character after its first

_MAX_PATTERN_LENGTH, _MAX_NODES, _MAX_DEPTH, _MAX_COPIES = 2048, 200, 16, 32
# RE2 folds the Kelvin sign with "k" and the long s with "s". No other character outside ASCII is
# folded with one inside it.
FOLDED_WITH_ASCII = "\u212a\u017f"


class UnsupportedPatternError(Exception):
    """The pattern is left to RE2."""


@dataclass(frozen=True)
class FixedBytes:
    """One byte from each set in turn, as in a literal or in `\\d\\d:\\d\\d`."""

    sets: tuple[ByteSet, ...]


@dataclass(frozen=True)
class ClassRun:
    """A number of characters of one class, which has all the characters outside ASCII or none."""

    members: ByteSet
    least: int
    most: int | None
    is_lazy: bool = False


@dataclass(frozen=True)
class GroupEdge:
    """The start or the end of a capture group. `group` is its index among the requested groups."""

    group: int
    is_end: bool


class Anchor(Enum):
    """A test of a position, which consumes nothing."""

    TEXT_START, TEXT_END, LINE_START, LINE_END, WORD_BOUNDARY = range(5)


@dataclass(frozen=True)
class Alternation:
    """Branches in order of preference. An optional part is one with an empty branch."""

    branches: tuple["Nodes", ...]


@dataclass(frozen=True)
class Repetition:
    """`(...)*` or `(...)+`, whose body consumes at least one byte."""

    body: "Nodes"
    is_optional: bool
    is_lazy: bool


Node: TypeAlias = FixedBytes | ClassRun | GroupEdge | Anchor | Alternation | Repetition
Nodes: TypeAlias = tuple[Node, ...]  # matched one after another


@dataclass(frozen=True)
class ParsedPattern:
    """A pattern's tree, and what a matcher must check of a row before it can trust the tree."""

    nodes: Nodes
    # A class takes any byte outside ASCII for part of a character, so the text must be valid UTF-8.
    needs_valid_text: bool
    # The tree may be wrong about the two characters that RE2 folds with ASCII letters.
    folds_case: bool
    # If the tree is only for ASCII text, the pattern of each class that it tells characters by.
    classes: tuple[str, ...] | None


def parse(pattern: str, groups: tuple[str, ...], is_for_ascii: bool = False) -> ParsedPattern:
    """Parse a pattern, and mark the edges of the groups with these names.

    A tree that `is_for_ascii` text can have any class, as it leaves out the other members.
    """
    if len(pattern) > _MAX_PATTERN_LENGTH:
        raise UnsupportedPatternError
    parser = _Parser(pattern, groups, is_for_ascii)
    nodes = parser.parse_group(frozenset(), depth=0)
    if len(walk(nodes)) > _MAX_NODES:
        raise UnsupportedPatternError
    classes = tuple(sorted(parser.classes)) if is_for_ascii else None
    return ParsedPattern(nodes, parser.needs_valid_text, parser.folds_case, classes)


def walk(nodes: Nodes) -> list[Node]:
    """Return all the nodes of a tree, with those at the top first."""
    children: list[Node] = []
    for node in nodes:
        if isinstance(node, Alternation):
            children += walk(sum(node.branches, ()))
        elif isinstance(node, Repetition):
            children += walk(node.body)
    return [*nodes, *children]


def _can_be_empty(nodes: Nodes) -> bool:
    """Return whether the nodes can match without consuming a byte."""

    def is_nullable(node: Node) -> bool:
        match node:
            case ClassRun():
                return node.least == 0
            case Alternation():
                return any(map(_can_be_empty, node.branches))
            case Repetition():
                return node.is_optional
        return not isinstance(node, FixedBytes)

    return all(map(is_nullable, nodes))


class _Parser:
    """A recursive-descent parser over the tokens of one pattern."""

    def __init__(self, pattern: str, groups: tuple[str, ...], is_for_ascii: bool) -> None:
        self._tokens, self._groups = TOKEN.finditer(pattern), groups
        self._is_for_ascii = is_for_ascii
        self.needs_valid_text = self.folds_case = False
        self.classes = {r"\n"}  # which the anchors of lines test for

    def parse_group(self, flags: frozenset[str], depth: int) -> Nodes:
        """Consume tokens up to the end of a group, or of the pattern."""
        if depth > _MAX_DEPTH:
            raise UnsupportedPatternError
        branches: list[list[Nodes]] = [[]]
        for token in self._tokens:
            kind, text, items = token.lastgroup, token[0], branches[-1]
            if kind == "close":
                break
            if kind == "bar":
                branches.append([])
            elif kind == "repeat":
                items[-1] = _repeat(items[-1], text, swaps_greed="U" in flags)
            elif kind == "open":
                items.append(self._mark_edges(text, self.parse_group(flags, depth + 1)))
            elif kind == "flags":
                changed = changed_flags(flags, text)
                if text.endswith(":"):
                    items.append(self.parse_group(changed, depth + 1))
                else:
                    flags = changed
            else:
                items.append((self._parse_atom(kind, text, flags),))
        joined = tuple(_concatenate(*items) for items in branches)
        if len(joined) == 1:
            return joined[0]
        classes = [members for each in joined if (members := _as_class(each)) is not None]
        if len(classes) == len(joined):  # as in (?:\w|-)
            return (self._one_character(frozenset().union(*classes)),)
        return (Alternation(joined),)

    def _mark_edges(self, opening: str, body: Nodes) -> Nodes:
        """Put `GroupEdge`s round a group's body, if its opening token names a requested group."""
        name = opening.partition("<")[2].removesuffix(">")
        if name not in self._groups:
            return body
        group = self._groups.index(name)
        return (GroupEdge(group, is_end=False), *body, GroupEdge(group, is_end=True))

    def _parse_atom(self, kind: str | None, text: str, flags: frozenset[str]) -> Node:
        if kind == "unsupported" or text == r"\B":  # RE2 finds \B inside characters too
            raise UnsupportedPatternError
        if kind == "start":
            return Anchor.LINE_START if text == "^" and "m" in flags else Anchor.TEXT_START
        if kind == "end":
            return Anchor.LINE_END if text == "$" and "m" in flags else Anchor.TEXT_END
        if text == r"\b":
            self.classes.add(r"\w")
            return Anchor.WORD_BOUNDARY
        if NAMES_NON_ASCII.search(text) and not self._is_for_ascii:
            return _non_ascii_literal(text, flags)
        self.classes.add(alone := f"(?{''.join(sorted(flags))}:{text})")
        members, folds_case = _probe_class(alone)
        if self._is_for_ascii and not (members := members & ASCII):
            raise UnsupportedPatternError
        self.folds_case |= folds_case
        return self._one_character(members)

    def _one_character(self, members: ByteSet) -> Node:
        # RE2 reads [Kk] as (?i:k), and so in an alternation lets it match the Kelvin sign.
        self.folds_case |= members in (frozenset(b"Kk"), frozenset(b"Ss"))
        self.needs_valid_text |= not members <= ASCII
        return FixedBytes((members,)) if members <= ASCII else ClassRun(members, 1, 1)


@functools.lru_cache(maxsize=1024)
def _probe_class(pattern: str) -> tuple[ByteSet, bool]:
    """Ask RE2 which bytes a class has, so that its escapes and names mean what they do there.

    Also return whether it may treat the characters that fold with ASCII unlike others outside it.
    """
    import re2

    found = set(re2.findall(pattern, f"{bytes(ASCII).decode()}é{FOLDED_WITH_ASCII}"))
    members = frozenset(ord(each) for each in found if each.isascii())
    is_irregular = any((each in found) != ("é" in found) for each in FOLDED_WITH_ASCII)
    return members | NOT_ASCII if "é" in found else members, is_irregular


def _non_ascii_literal(text: str, flags: frozenset[str]) -> FixedBytes:
    character = unescaped(text)
    if len(character) > 1 or "i" in flags:
        raise UnsupportedPatternError
    return FixedBytes(tuple(frozenset([byte]) for byte in character.encode(errors="surrogatepass")))


def _concatenate(*parts: Nodes) -> Nodes:
    nodes: list[Node] = []
    for node in (node for part in parts for node in part):
        if nodes and isinstance(nodes[-1], FixedBytes) and isinstance(node, FixedBytes):
            nodes[-1] = FixedBytes(nodes[-1].sets + node.sets)
        else:
            nodes.append(node)
    return tuple(nodes)


def _as_class(nodes: Nodes) -> ByteSet | None:
    """Return the members of the class, if the nodes match exactly one character of one."""
    match nodes:
        case (FixedBytes((members,)),) | (ClassRun(members, 1, 1),):
            return members
    return None


def _repeat(body: Nodes, operator: str, swaps_greed: bool) -> Nodes:
    """Apply an operator such as `*`, `+?` or `{2,5}`."""
    is_lazy = (len(operator) > 1 and operator.endswith("?")) != swaps_greed
    least, most = repeat_counts(operator)

    if (members := _as_class(body)) is not None:
        if least == most and members <= ASCII and least <= _MAX_COPIES:
            return (FixedBytes((members,) * least),) if least else ()
        return (ClassRun(members, least, most, is_lazy),)
    copies = least if most is None else most
    if copies > _MAX_COPIES or copies * len(walk(body)) > _MAX_NODES:
        raise UnsupportedPatternError
    if most != 1 and _can_be_empty(body):  # RE2 has its own rules for an empty iteration
        raise UnsupportedPatternError
    if most is None:
        return _concatenate(*[body] * (least - 1), _loop(body, least == 0, is_lazy))
    rest: Nodes = ()
    for _ in range(most - least):
        more = _concatenate(body, rest)
        rest = (Alternation(((), more) if is_lazy else (more, ())),)
    return _concatenate(*[body] * least, rest)


def _loop(body: Nodes, is_optional: bool, is_lazy: bool) -> Nodes:
    """Return a loop. One such as `([^"\\\\]|\\\\.)*` is rewritten to scan runs of its class."""
    match body:
        case (Alternation(branches),) if len(branches) == 2 and not is_lazy:
            for usual, other in (branches, branches[::-1]):
                members, first = _as_class(usual), other[0]
                if members and isinstance(first, FixedBytes) and not members & first.sets[0]:
                    run = ClassRun(members, 0, None)
                    unrolled = (run, Repetition((*other, run), is_optional=True, is_lazy=False))
                    return unrolled if is_optional else body + unrolled
    return (Repetition(body, is_optional, is_lazy),)
