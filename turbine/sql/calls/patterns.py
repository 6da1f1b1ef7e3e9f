"""DuckDB's functions and operators that match text against a pattern."""

import re

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.functions.text.regex import compile_pattern, enclosed, name_groups
from turbine.sql.calls.registry import constant_integer, constant_text, translation
from turbine.sql.calls.text import or_empty
from turbine.sql.constants import Term, expression

# What each of DuckDB's options does to RE2's flags. Its `m` is not RE2's, and only undoes `s`.
_SETS_FLAG = {"i": ("i", True), "c": ("i", False), "s": ("s", True)}
_SETS_FLAG |= dict.fromkeys("mnp", ("s", False))


def _code(character: str) -> str:
    """Return the pattern for one character, which also serves inside a class."""
    return f"\\x{{{ord(character):x}}}"


def _read(pattern: Term, options: Term, own_options: str = "") -> tuple[str, str]:
    """Return a checked pattern and its flags, given DuckDB's options, of which the last wins."""
    source, letters = constant_text(pattern, "the pattern"), constant_text(options, "the options")
    if unknown := set(letters) - {*_SETS_FLAG, *own_options, *"l \t\n"}:
        known = ", ".join([*_SETS_FLAG, "l", *own_options])
        raise ExpressionError(f"{min(unknown)!r} is not an option here; the options are {known}")
    flags = dict(_SETS_FLAG[letter] for letter in letters if letter in _SETS_FLAG)
    source = "".join(map(_code, source)) if "l" in letters else source
    compile_pattern(source)  # alone, so that a stray bracket cannot close a group of ours
    return source, "".join(sorted(flag for flag, is_set in flags.items() if is_set))


@translation
def regexp_matches(a: Term, pattern: Term, options: Term = "") -> Term:
    return fn.regex_match(expression(a), *_read(pattern, options))


@translation
def regexp_full_match(a: Term, pattern: Term, options: Term = "") -> Term:
    source, flags = _read(pattern, options)
    return fn.regex_match(expression(a), rf"\A{enclosed(source, '(?:')}\z", flags)


@translation
def regexp_extract(a: Term, pattern: Term, group: Term = 0, options: Term = "") -> Term:
    if isinstance(group, str):
        group, options = 0, group
    if isinstance(group, list):  # the names for a struct of the groups from 1 on
        fields = {
            constant_text(name, "a group's name"): expression(
                regexp_extract(a, pattern, number, options)
            )
            for number, name in enumerate(group, 1)
        }
        if not fields or len(fields) < len(group):
            raise ExpressionError("regexp_extract needs a different name for each group")
        return fn.when(fn.is_not_null(expression(a))).then(fn.struct_pack(**fields))
    source, flags = _read(pattern, options, "k")
    if not 0 <= (number := constant_integer(group, "the group")) <= compile_pattern(source).groups:
        raise ExpressionError(f"the pattern {source!r} has no group {number}")
    source = name_groups(enclosed(source, "("), "group_")
    names = {index: name for name, index in compile_pattern(source).groupindex.items()}
    found = or_empty(fn.regex_extract(expression(a), source, names[number + 1], flags), a)
    if "k" not in str(options):
        return found
    return (
        fn.when(fn.regex_match(expression(a), source, flags)).then(found).otherwise(expression(a))
    )


@translation
def regexp_extract_all(a: Term, pattern: Term, group: Term = 0, options: Term = "") -> Term:
    source, flags = _read(pattern, options)
    return fn.regexp_extract_all(expression(a), source, constant_integer(group, "the group"), flags)


@translation
def regexp_split_to_array(a: Term, pattern: Term, options: Term = "") -> Term:
    return fn.regexp_split_to_array(expression(a), *_read(pattern, options))


@translation
def regexp_replace(a: Term, pattern: Term, replacement: Term, options: Term = "") -> Term:
    source, flags = _read(pattern, options, "g")
    new, groups = constant_text(replacement, "the replacement"), compile_pattern(source).groups
    source = enclosed(source, f"(?{flags}:")
    if "g" in str(options):
        return fn.regex_replace(expression(a), source, new)
    if any(digit and int(digit) > groups for digit in re.findall(r"\\(?:(\d)|.)", new)):
        raise ExpressionError(f"the replacement {new!r} names a group that the pattern lacks")
    if groups > 7:
        raise ExpressionError("regexp_replace without 'g' takes at most 7 groups")
    # To replace only the first match, match all that follows it too, and put that back.
    new = re.sub(r"\\(.)", lambda m: f"\\{int(m[1]) + 1}" if m[1] in "012345678" else m[0], new)
    return fn.regex_replace(expression(a), f"({source})((?s:.*))", f"{new}\\{groups + 2}")


def like(a: Term, pattern: Term, escape: Term = "", *, any_case: bool = False) -> Expr:
    """Translate LIKE, to a plain comparison or search if possible, and otherwise to a pattern."""
    source, escape_char = (
        constant_text(pattern, "a LIKE pattern"),
        constant_text(escape, "the escape"),
    )
    text = fn.lower(expression(a)) if any_case else expression(a)
    parts = re.findall(f"{re.escape(escape_char)}.?|." if escape_char else ".", source, re.DOTALL)
    if escape_char and parts[-1:] == [escape_char]:
        raise ExpressionError(f"the LIKE pattern {source!r} ends with its escape")
    wildcards = {
        symbol: regex for symbol, regex in {"%": ".*", "_": "."}.items() if symbol != escape_char
    }
    letters = [part[-1].lower()[0] if any_case else part[-1] for part in parts]
    shape = "".join(part if part in wildcards else "x" for part in parts)
    if match := re.fullmatch("(%*)(x*)(%*)", shape):
        word = "".join(letters[match.start(2) : match.end(2)])
        if match[1]:
            return fn.contains(text, word) if match[3] else fn.ends_with(text, word)
        return fn.starts_with(text, word) if match[3] else text == word
    pieces = (wildcards.get(part, _code(c)) for part, c in zip(parts, letters, strict=True))
    return fn.regex_match(text, rf"(?s)\A{''.join(pieces)}\z")


@translation
def like_escape(a: Term, pattern: Term, escape: Term) -> Term:
    return like(a, pattern, escape)


@translation
def not_like_escape(a: Term, pattern: Term, escape: Term) -> Term:
    return ~like(a, pattern, escape)


@translation
def ilike_escape(a: Term, pattern: Term, escape: Term) -> Term:
    return like(a, pattern, escape, any_case=True)


@translation
def not_ilike_escape(a: Term, pattern: Term, escape: Term) -> Term:
    return ~like(a, pattern, escape, any_case=True)


_NOTHING = r"[^\x00-\x{10ffff}]"  # a class with no members
_GLOB_TOKEN = re.compile(r"\[(?P<negated>!?+)(?P<members>.[^\]]*)\]|\\?.", re.DOTALL)


def _glob_token(token: re.Match[str]) -> str:
    if token["members"] is None:
        wildcards = {"*": ".*", "?": ".", "[": _NOTHING, "\\": _NOTHING}  # unfinished ones fail
        return wildcards.get(token[0], _code(token[0][-1]))
    pairs = re.findall("(.)(?:-(.))?", token["members"], re.DOTALL)
    ranges = "".join(f"{_code(a)}-{_code(b or a)}" for a, b in pairs if a <= (b or a))
    if not ranges:
        return "." if token["negated"] else _NOTHING
    return f"[{'^' * len(token['negated'])}{ranges}]"


def glob(a: Term, pattern: Term) -> Term:
    """Translate GLOB."""
    source = _GLOB_TOKEN.sub(_glob_token, constant_text(pattern, "a GLOB pattern"))
    return fn.regex_match(expression(a), rf"(?s)\A{source}\z")


# The characters that each of DuckDB's names for the separator of a path stands for, in a class.
_PATH_SEPARATORS = {"both_slash": r"/\\", "backslash": r"\\", "forward_slash": "/", "system": "/"}


def _slashes(separator: Term) -> str:
    if constant_text(separator, "the separator") not in _PATH_SEPARATORS:
        raise ExpressionError(f"the separator of a path is one of {', '.join(_PATH_SEPARATORS)}")
    return _PATH_SEPARATORS[str(separator)]


@translation
def parse_path(path: Term, separator: Term = "both_slash") -> Term:
    return regexp_extract_all(path, rf"\A[{_slashes(separator)}]|[^{_slashes(separator)}]+")


@translation
def parse_filename(
    path: Term, trim_extension: Term = False, separator: Term = "both_slash"
) -> Term:
    if isinstance(trim_extension, str):
        trim_extension, separator = False, trim_extension
    name = expression(regexp_extract(path, rf"[^{_slashes(separator)}]*\z"))
    if trim_extension is False:
        return name
    stem = fn.if_null(fn.regex_extract(name, r"\A(.*)\.", 1, "s"), name)
    return fn.when(expression(trim_extension)).then(stem).otherwise(name)


@translation
def parse_dirname(path: Term, separator: Term = "both_slash") -> Term:
    slashes = _slashes(separator)
    root = fn.regex_extract(expression(path), rf"\A[{slashes}]")
    return fn.if_null(root, expression(regexp_extract(path, rf"\A([^{slashes}]*)[{slashes}]", 1)))


@translation
def parse_dirpath(path: Term, separator: Term = "both_slash") -> Term:
    slashes = _slashes(separator)
    root = fn.regex_extract(expression(path), rf"\A[{slashes}]\z")
    return fn.if_null(root, expression(regexp_extract(path, rf"\A(.*)[{slashes}]", 1, "s")))
