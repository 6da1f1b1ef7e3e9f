"""Writes the Numba source of a matcher.

A matcher moves the address `at` through a row, with a test for each literal and a scan for each run
of a class. Where the next bytes do not decide the way on, it pushes a *choice* on a stack: the
state and the position to resume from if the rest fails. Python has no `goto`, so the code between
such places is in blocks under `if state == n`. A *one-pass* pattern, which never backtracks, has
no states or stack.

Choices are tried in RE2's order of preference, so the first match found is RE2's. Backtracking
spends a budget in proportion to the row's size, and a row that exhausts it is declined.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turbine.functions.text.matchers import analysis, syntax
from turbine.functions.text.matchers.analysis import ALL_BYTES, END, MATCHED, Guard, Lookahead
from turbine.functions.text.matchers.scans import MAX_SEQUENCE, as_ranges
from turbine.functions.text.matchers.syntax import (
    ASCII,
    Alternation,
    Anchor,
    ByteSet,
    ClassRun,
    FixedBytes,
    GroupEdge,
    Node,
    Nodes,
    Repetition,
    UnsupportedPatternError,
)

_MAX_LINES = 200  # the most lines of code for one row; Numba takes a second or two for so many
_MAX_LOOP_WORDS = 2048  # how far a loop may fill the stack of choices
# The budget is counted in bytes that are scanned again. Resuming from a choice costs some more.
_BUDGET = "2048 + 128 * (end - start)"
_RESUME_COST = 16
# A pattern with no groups is left to RE2 if it may backtrack at over this share of a run's bytes.
_MAX_FREQUENCY = 1 / 4
_WORD_BYTES = frozenset(byte for byte in ASCII if chr(byte).isalnum() or chr(byte) == "_")


@functools.lru_cache(maxsize=1024)
def matcher_source(pattern: str, groups: tuple[str, ...] = ()) -> str | None:
    """Return source that defines `match(out, rows, text)`, or None to leave the pattern to RE2.

    `out` is an array with a `Spans` for each of the named `groups`. With no groups it has one,
    whose `found` is the rows that match. The first also has the rows that were `declined`.
    """
    try:
        return _MatcherWriter(syntax.parse(pattern, groups), len(groups)).write_routine()
    except UnsupportedPatternError:
        return None


class SearchSource(NamedTuple):
    """Source that defines `search(out, start, at, end, budget)`, for one padded row.

    That writes the groups of the next match to row 0 of `out`, and returns the budget that is left,
    or -1 if nothing matches. A row starts with a budget of -1.
    """

    text: str
    needs: str  # see `_MatcherWriter.needs`
    classes: tuple[str, ...] | None  # see `ParsedPattern`


@functools.lru_cache(maxsize=1024)
def search_source(pattern: str, groups: tuple[str, ...]) -> SearchSource | None:
    """Return the search for any text if there is one, or else for ASCII text, or else None."""
    for is_for_ascii in (False, True):
        with contextlib.suppress(UnsupportedPatternError):
            parsed = syntax.parse(pattern, groups, is_for_ascii)
            writer = _MatcherWriter(parsed, len(groups))
            return SearchSource(writer.write_next_match(), writer.needs, parsed.classes)
    return None


def _indent(lines: Sequence[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]


class _MatcherWriter:
    """Writes the code for each node in turn. In that code, `break` means a failed attempt."""

    def __init__(self, parsed: syntax.ParsedPattern, groups: int) -> None:
        self._parsed, self._groups = parsed, groups
        always = analysis.unconditional_groups(parsed.nodes)
        self._conditional_groups = [group for group in range(groups) if group not in always]
        # A choice restores these groups. The others are written again on the way to any match.
        self._saved = [
            f"group_{group}.{part}[row]"
            for group in self._conditional_groups
            for part in ("starts", "sizes")
        ]
        self._intrinsics: dict[str, str] = {}  # the name of each, by its definition
        self._row_setup = [f"group_{group}.sizes[row] = -1" for group in self._conditional_groups]
        self._lines: list[str] = []
        self._depth = 0
        self._states = itertools.count(1)
        self._pushed_words = 0  # the stack words that the choices so far take, if pushed once each
        self._open_whiles = 0  # one-pass loops around the current line
        self._open_cycles = 0  # backtracking loops around the current line

    # The routine

    @property
    def needs(self) -> str:
        """The name of what the matcher requires of a row. See `pad_rows`."""
        if self._parsed.folds_case:
            return "NO_FOLDED_CHARACTERS"
        return "VALID_UTF8" if self._parsed.needs_valid_text else "ANY_BYTES"

    def write_routine(self) -> str:
        setup, matching = self._write_match("padded")
        body = [
            "padded = Spans.at(stack(Spans.BYTES))",
            *setup,
            f"rows = pad_rows(padded, rows, text, {self.needs})",
            "while rows:",
            "    row, rows = next_row(rows)",
            "    start = at = padded.starts[row]",
            "    end = start + padded.sizes[row]",
            f"    budget = {_BUDGET}",
            *_indent(matching),
            f"finish_rows(out, {self._groups}, matched, padded, text)",
        ]
        return self._module("def match(out: Spans, rows: int, text: Spans) -> None:", body)

    def write_next_match(self) -> str:
        setup, matching = self._write_match("out")
        body = [
            *setup,
            "row = 0",
            f"budget = {_BUDGET} if budget < 0 else budget",
            *matching,
            "return max(budget, 0) if matched else -1",
        ]
        heading = "def search(out: Spans, start: int, at: int, end: int, budget: int) -> int:"
        return self._module(heading, body)

    def _module(self, heading: str, body: list[str]) -> str:
        definitions = [f"{name} = {definition}" for definition, name in self._intrinsics.items()]
        return "\n".join([*definitions, "", "", heading, *_indent(body), ""])

    def _write_match(self, declining: str) -> tuple[list[str], list[str]]:
        """Return the lines that come once, and those that find a row's first match from `at` on.

        `declining` names the `Spans` in which a row that is over its budget is marked.
        """
        nodes = self._parsed.nodes
        is_anchored = analysis.is_anchored(nodes)
        pairs = analysis.with_follows(nodes, MATCHED)
        is_one_pass = is_anchored and all(analysis.is_one_pass(*pair) for pair in pairs)
        if not is_one_pass:
            self._begin_state(0)
        if not is_anchored:
            self._write_search(nodes)
        self._write_nodes(nodes, MATCHED)
        self._add("matched |= 1 << row", *([] if is_one_pass else ["top = 0"]), "break")
        attempt = ["while True:  # a break before the last one is a failure", *_indent(self._lines)]
        stack_words = _MAX_LOOP_WORDS + 2 * self._pushed_words
        setup = [
            *([] if is_one_pass else [f"choices = words_at(stack({8 * stack_words}))"]),
            *(f"group_{group} = Spans.at(out.address, {group})" for group in range(self._groups)),
            "matched = 0",
        ]
        matching = attempt if is_one_pass else self._with_backtracking(attempt, declining)
        return setup, [*self._row_setup, *matching]

    def _with_backtracking(self, attempt: list[str], declining: str) -> list[str]:
        """Wrap the lines of one attempt in the loop that resumes from choices after a failure."""
        fields = ["state", "at", "bound", *self._saved]
        return [
            "state = top = bound = 0",
            "while True:",
            *_indent(attempt),
            "    if top == 0:",
            "        break",
            "    # Resume from the latest choice.",
            f"    top -= {len(fields)}",
            f"    budget -= {_RESUME_COST} + abs(at - choices[top + 1])",
            "    if budget < 0:",
            f"        {declining}.declined |= 1 << row",
            "        break",
            *(f"    {field} = choices[top + {number}]" for number, field in enumerate(fields)),
        ]

    # Lines, states and choices

    def _add(self, *lines: str) -> None:
        self._lines += _indent(lines, self._depth)
        if len(self._lines) > _MAX_LINES:
            raise UnsupportedPatternError

    @contextlib.contextmanager
    def _block(self, heading: str) -> Iterator[None]:
        self._add(heading)
        self._depth += 1
        before = len(self._lines)
        yield
        if len(self._lines) == before:
            self._add("pass")
        self._depth -= 1

    def _fail_if(self, condition: str) -> None:
        with self._block(f"if {condition}:"):
            self._add(*(["failed = True"] if self._open_whiles else []), "break")

    def _begin_state(self, state: int) -> None:
        self._depth = 0
        self._add(f"if state == {state}:")
        self._depth = 1

    def _continue_in_new_state(self) -> int:
        state = next(self._states)
        self._add(f"state = {state}")
        self._begin_state(state)
        return state

    def _push_choice(self, state: int, position: str, bound: str = "0") -> None:
        """Write the code that saves a choice. `bound` is the limit of the run that it resumes."""
        fields = [str(state), position, bound, *self._saved]
        self._add(f"top = push(choices, top, {', '.join(fields)})")
        self._pushed_words += len(fields)

    # Tests and scans

    def _intrinsic(self, prefix: str, definition: str) -> str:
        """Return the name that the source gives an intrinsic, defining it on first use."""
        return self._intrinsics.setdefault(definition, f"{prefix}_{len(self._intrinsics)}")

    def _test(self, sets: Sequence[ByteSet], at: str = "at", end: str = "end") -> str:
        """Return the condition that the text has a byte of each set in turn."""
        if not sets:
            return "True"
        if END in sets[0]:
            others = sets[0] - {END}
            return f"(at == end or {self._test([others])})" if others else "at == end"
        classes = ", ".join(str(as_ranges(members)) for members in sets)
        return f"{self._intrinsic('has', f'sequence_test({classes})')}({at}, {end})"

    def _skip(self, members: ByteSet, limit: str) -> str:
        """Return the expression for the end of the run of a class that starts at `at`."""
        if members == ALL_BYTES:
            return limit
        return f"{self._intrinsic('skip', f'forward_scan({as_ranges(members)})')}(at, {limit})"

    def _find(self, ahead: Lookahead, within: ByteSet = ALL_BYTES) -> str:
        """Return the name of a scan for the next place where some lookahead may hold."""
        until = {n: as_ranges(members) for n, members in analysis.rarest_bytes(ahead).items()}
        return self._intrinsic("find", f"forward_scan({as_ranges(within)}, until={until})")

    def _find_last(self, sets: dict[int, ByteSet]) -> str:
        """Return the name of a backward scan for a byte of each set at its offset."""
        until = {offset: as_ranges(members) for offset, members in sets.items()}
        return self._intrinsic("find_last", f"backward_scan(until={until})")

    def _limit(self, members: ByteSet, count: int | None) -> str:
        """Return the expression for the furthest that so many characters of a class can reach."""
        return "end" if count is None else f"min({self._after(members, count)}, end)"

    def _after(self, members: ByteSet, count: int) -> str:
        """Return the expression for the address after `count` characters of a class."""
        return f"at + {count}" if members <= ASCII else f"skip_characters(at, end, {count})"

    # Nodes

    def _write_nodes(self, nodes: Nodes, follow: Lookahead) -> None:
        for pair in analysis.with_follows(nodes, follow):
            self._write_node(*pair)

    def _write_node(self, node: Node, follow: Lookahead) -> None:
        is_one_pass = analysis.is_one_pass(node, follow)
        match node:
            case FixedBytes():
                for first in range(0, len(node.sets), MAX_SEQUENCE):
                    sets = node.sets[first : first + MAX_SEQUENCE]
                    self._fail_if(f"not {self._test(sets)}")
                    self._add(f"at += {len(sets)}")
            case GroupEdge(group, is_end=False):
                self._add(f"group_{group}.starts[row] = at")
            case GroupEdge(group):
                self._add(f"group_{group}.sizes[row] = at - group_{group}.starts[row]")
            case Anchor():
                self._fail_if(self._violation(node))
            case ClassRun(members, least, most) if is_one_pass:
                stops_early = node.is_lazy and follow.is_certain
                self._write_run(members, least, least if stops_early else most)
            case ClassRun(members, least, most):
                # Without groups RE2 needs only its DFA, which beats backtracking at most bytes.
                if not self._groups and analysis.frequency(follow) > _MAX_FREQUENCY:
                    raise UnsupportedPatternError
                self._write_run(members, least, least)
                # Without groups any match will do, and a lazy run scans only once.
                is_lazy = node.is_lazy or not self._groups
                write = self._write_lazy_run if is_lazy else self._write_greedy_run
                write(members, None if most is None else most - least, follow)
            case Alternation() if is_one_pass:
                self._write_if(node, follow)
            case Alternation():
                self._write_branch_states(node, follow)
            case Repetition() if is_one_pass:
                self._write_while(node, follow)
            case Repetition():
                self._write_loop_states(node, follow)

    def _violation(self, anchor: Anchor) -> str:
        """Return the condition under which an anchor fails."""
        if anchor is Anchor.WORD_BOUNDARY:
            before, after = self._test([_WORD_BYTES], "at - 1"), self._test([_WORD_BYTES])
            return f"(at > start and {before}) == {after}"
        return {
            Anchor.TEXT_START: "at > start",
            Anchor.TEXT_END: "at < end",
            Anchor.LINE_START: "at > start and byte_at(at - 1) != 10",
            Anchor.LINE_END: "at < end and byte_at(at) != 10",
        }[anchor]

    def _write_run(self, members: ByteSet, least: int, most: int | None) -> None:
        """Take as many characters of a class as there are, and never give any back."""
        if most == 0:
            return
        if most == 1:
            step = f"at += {'1' if members <= ASCII else 'character_size(at)'}"
            if least:
                self._fail_if(f"not {self._test([members])}")
                self._add(step)
            else:
                self._add(f"if {self._test([members])}:", f"    {step}")
            return
        if least:
            self._add(f"floor = {'at + 1' if least == 1 else self._after(members, least)}")
        self._add(f"at = {self._skip(members, self._limit(members, most))}")
        if least:
            self._fail_if("at < floor")

    def _skip_if_tried(self, most: int | None) -> str | None:
        """Fail where a run starts inside a span of its class from which it has already failed.

        This keeps a pattern such as `.*a.*b.*c` linear. Return the prefix of the variables that
        hold the span, or None if the run is not entered twice or cannot remember.
        """
        if most is not None or self._open_cycles or not self._pushed_words:
            return None
        tried = f"tried_{len(self._lines)}"
        self._row_setup.append(f"{tried}_from = {tried}_to = 0")
        self._fail_if(f"{tried}_from <= at <= {tried}_to")
        return tried

    def _write_lazy_run(self, members: ByteSet, most: int | None, follow: Lookahead) -> None:
        """Try the rest at each place in a run where it may match, from the first."""
        if tried := self._skip_if_tried(most):
            self._add(f"{tried}_from = at")
        self._add(f"bound = {self._limit(members, most)}")
        state = self._continue_in_new_state()
        self._add(f"at = {self._find(follow, members)}(at, bound)")
        if tried:
            self._add(f"{tried}_to = at")
        with self._block(f"if {self._test([members], end='bound')}:"):
            self._push_choice(state, "at + 1", "bound")

    def _write_greedy_run(self, members: ByteSet, most: int | None, follow: Lookahead) -> None:
        """Try the rest at each place in a run where it may match, from the last."""
        tried = self._skip_if_tried(most)
        self._add("bound = at")
        if tried:
            limit = f"{tried}_from - 1 if at < {tried}_from else end"
            self._add(f"at = {self._skip(members, limit)}")
            self._add(
                f"if at != {tried}_from - 1:", f"    {tried}_to = at", f"{tried}_from = bound"
            )
        else:
            self._add(f"at = {self._skip(members, self._limit(members, most))}")
        self._add("budget -= at - bound")
        state = self._continue_in_new_state()
        scan = f"at = {self._find_last(analysis.rarest_bytes(follow))}(bound, at)"
        self._add(*(["if at < end:", f"    {scan}"] if END in follow.first else [scan]))
        self._fail_if("at < bound")
        self._push_choice(state, "at - 1", "bound")

    def _write_search(self, nodes: Nodes) -> None:
        """Try the pattern at each place where it may match, from the first."""
        pairs = analysis.with_follows(nodes, MATCHED)
        consuming = (pair for pair in pairs if not isinstance(pair[0], GroupEdge | Anchor))
        run, follow = next(consuming, (None, MATCHED))
        ahead = analysis.lookahead(nodes, MATCHED)
        if not isinstance(run, ClassRun) or run.most is not None:
            state = self._write_scan_for(ahead, nodes)
            with self._block("if at < end:"):
                self._push_choice(state, "at + 1")
            return
        # What follows a leading run is rarer than the run, as in `\w+@`. So look for that, and go
        # back. If the match fails from the start of the run, it fails from anywhere in it.
        state = self._write_scan_for(follow.preceded_by([run.members] * min(run.least, 1)), nodes)
        self._add(f"run_end = {self._skip(run.members, 'end')}")
        with self._block("if run_end < end:"):
            self._push_choice(state, "run_end + 1")
        self._add(f"at = {self._find_last({0: ALL_BYTES - run.members})}(floor, at - 1) + 1")
        if any(isinstance(node, Anchor) for node in nodes[: nodes.index(run)]):
            # An anchor such as \b may hold only further into the run.
            self._write_lazy_run(run.members, None, ahead)

    def _write_scan_for(self, ahead: Lookahead, nodes: Nodes) -> int:
        """Move from `floor` to where a lookahead may hold, and return the state that does so.

        If the pattern has a much rarer part further on, first rule out the rows that lack it.
        """
        state, rarest = 0, analysis.rarest_part(nodes)
        if 4 * analysis.frequency(rarest) < analysis.frequency(ahead):
            self._fail_if(f"{self._find(rarest)}(at, end) == end")
            state = self._continue_in_new_state()
        self._add("floor = at", f"at = {self._find(ahead)}(at, end)")
        if END not in ahead.first:
            self._fail_if("at == end")
        return state

    def _write_if(self, node: Alternation, follow: Lookahead) -> None:
        """Write a one-pass alternation as an `if` statement."""
        guards = analysis.guards(analysis.ways_through(node, follow))
        for number, guard in enumerate(guards):
            with self._block(f"{'elif' if number else 'if'} {self._test(guard.sets)}:"):
                self._write_nodes(node.branches[number], follow)
        if node.branches[-1]:
            with self._block("else:"):
                self._write_nodes(node.branches[-1], follow)

    def _write_while(self, loop: Repetition, follow: Lookahead) -> None:
        """Write a one-pass repetition as a `while` loop."""
        (guard,) = analysis.guards(analysis.ways_through(loop, follow))
        test = self._test(guard.sets)
        goes_on, stops = (f"not {test}", test) if loop.is_lazy else (test, f"not {test}")
        self._add("failed = False")
        self._open_whiles += 1
        with self._block(f"while {goes_on if loop.is_optional else True}:"):
            self._write_nodes(loop.body, analysis.after_turn(loop, follow))
            if not loop.is_optional:
                self._add(f"if {stops}:", "    break")
        self._open_whiles -= 1
        self._add("if failed:", "    break")

    def _write_fork(self, guard: Guard, preferred: int, other: int) -> None:
        """Go to the preferred state if its guard passes, with the other as a choice if need be."""
        self._add(f"state = {other}")
        with self._block(f"if {self._test(guard.sets)}:"):
            if not guard.is_decisive:
                self._push_choice(other, "at")
            self._add(f"state = {preferred}")

    def _write_branch_states(self, node: Alternation, follow: Lookahead) -> None:
        """Write an alternation that may backtrack, with a state for each branch."""
        guards = analysis.guards(analysis.ways_through(node, follow))
        states = [(next(self._states), next(self._states)) for _ in guards]
        after = next(self._states)
        for branch, guard, (taken, passed) in zip(node.branches, guards, states, strict=False):
            self._write_fork(guard, taken, passed)
            self._begin_state(taken)
            self._write_nodes(branch, follow)
            self._add(f"state = {after}")
            self._begin_state(passed)
        self._write_nodes(node.branches[-1], follow)
        self._add(f"state = {after}")
        self._begin_state(after)

    def _write_loop_states(self, loop: Repetition, follow: Lookahead) -> None:
        """Write a repetition that may backtrack, with states for its body and for what follows."""
        (guard,) = analysis.guards(analysis.ways_through(loop, follow))
        turn, after = next(self._states), next(self._states)
        ways = (after, turn) if loop.is_lazy else (turn, after)
        if loop.is_optional:
            self._write_fork(guard, *ways)
        else:
            self._add(f"state = {turn}")
        self._begin_state(turn)
        with self._block(f"if top > {_MAX_LOOP_WORDS}:"):
            self._add("budget = -1", "break")
        self._open_cycles += 1
        self._write_nodes(loop.body, analysis.after_turn(loop, follow))
        self._open_cycles -= 1
        self._write_fork(guard, *ways)
        self._begin_state(after)
