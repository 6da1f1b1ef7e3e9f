# `make docs` generates this file from the catalog of functions.

from turbine.expr import Comparand
from turbine.expr import DTypeLike
from turbine.expr import Expr
from turbine.expr import Integer
from turbine.expr import Operand
from turbine.expr import OptionalInteger
from turbine.expr import OptionalText
from turbine.expr import Subject
from turbine.expr import Text
from turbine.expr.lambdas import Lambda
from turbine.expr.lambdas import Reducer
from turbine.functions.json.casts import TypeOrSchema
from turbine.functions.json.paths import Paths
from turbine.functions.text.networks import Networks
from turbine.functions.times.clock import Unit
from turbine.functions.times.durations import DurationUnit
from turbine.functions.times.temporal import Period
from turbine.functions.value_list import Constants
from typing import Literal

class Methods:
    __slots__ = ()
    def abs(self) -> Expr:
        """Return the absolute value of a number or a duration."""
    def acos(self) -> Expr:
        """Return the angle from 0 to pi whose cosine is `a`, or NaN if there is none."""
    def acosh(self) -> Expr:
        """Return the number from 0 up whose hyperbolic cosine is `a`, or NaN if `a` is below 1."""
    def add(self, b: Subject) -> Expr:
        """Add two numbers. Integer overflow fails the row, here and in all arithmetic."""
    def add_days(self, days: Subject) -> Expr:
        """Move a date or timestamp by some days. In a time zone, it keeps its local time of day."""
    def add_months(self, months: Subject) -> Expr:
        """Move a date or timestamp by some months, to the same day or else to the month's last."""
    def and_(self, b: Subject) -> Expr:
        """Return whether both conditions are true. `null & false` is false."""
    def array_to_string(self, separator: Operand) -> Expr:
        """Join a list's items as text. Nulls are skipped, and a list of only nulls gives null."""
    def ascii(self) -> Expr:
        """Return the first code point as i32, even if it is outside ASCII, or 0 for empty text."""
    def asin(self) -> Expr:
        """Return the angle from -pi / 2 to pi / 2 whose sine is `a`, or NaN if there is none."""
    def asinh(self) -> Expr:
        """Return the number whose hyperbolic sine is `a`."""
    def atan(self) -> Expr:
        """Return the angle from -pi / 2 to pi / 2 whose tangent is `a`."""
    def atan2(self, x: Subject) -> Expr:
        """Return the angle from the x axis to the point (x, y), which is from -pi to pi."""
    def atanh(self) -> Expr:
        """Return the number whose hyperbolic tangent is `a`, or NaN if there is none."""
    def between(self, lo: Comparand, hi: Comparand) -> Expr:
        """Return whether `lo <= a <= hi`, or null if any of the three is null."""
    def bin(self) -> Expr:
        """Write an integer in binary, or bytes as eight such digits each, as `hex` does in its base."""
    def bit_count(self) -> Expr:
        """Count the bits that are set in an integer, as an i8. A negative one has its type's width."""
    def cast(self, dtype: DTypeLike) -> Expr:
        """Convert a value to another type. A row that overflows or does not parse fails."""
    def cast_or_default(self, dtype: DTypeLike, default: Operand) -> Expr:
        """Convert as `cast` does, but give `default` for the rows that do not convert."""
    def cast_or_null(self, dtype: DTypeLike) -> Expr:
        """Convert as `cast` does, but give null for the rows that do not convert."""
    def cbrt(self) -> Expr:
        """Return the cube root."""
    def ceil(self) -> Expr:
        """Round a number up, keeping its type. A decimal gets a scale of 0."""
    def chr(self) -> Expr:
        """Return the character that has a code point. A number that no character has fails the row."""
    def clip(self, lo: Subject, hi: Subject) -> Expr:
        """Limit `a` to a range, by raising it to `lo` and then lowering it to `hi`."""
    def coalesce(self, *exprs: Operand) -> Expr:
        """Return the first argument that is not null."""
    def concat(self, *args: Operand, sep: Text='') -> Expr:
        """Join the arguments, or return null if any is null. Other types are cast to text."""
    def contains(self, part: Text) -> Expr:
        """Return whether the text contains a literal substring, a list an item, or a map a key."""
    def convert_time_zone(self, zone: str) -> Expr:
        """Return the same instant in another time zone. A timestamp that has no zone is in UTC."""
    def cos(self) -> Expr:
        """Return the cosine of an angle."""
    def cosh(self) -> Expr:
        """Return the hyperbolic cosine."""
    def cot(self) -> Expr:
        """Return the cotangent of an angle, which is `1 / tan(a)`."""
    def crc32(self) -> Expr:
        """Return the CRC-32 checksum of zlib and gzip, as an i64 from 0 to 2**32 - 1."""
    def damerau_levenshtein(self, b: Operand) -> Expr:
        """Count edits as `levenshtein` does, where swapping two neighbours is also one edit."""
    def date_add(self, ms: Subject) -> Expr:
        """Return the time `ms` milliseconds later, as a timestamp in milliseconds or finer."""
    def date_diff(self, b: Subject, unit: Unit='ms') -> Expr:
        """Return `a - b` in whole units, truncated toward zero."""
    def date_trunc(self, unit: Period) -> Expr:
        """Round a time down to the start of a unit of the calendar or clock."""
    def day(self) -> Expr:
        """Return the day of the month, from 1 to 31, or the whole days of a duration."""
    def dayname(self) -> Expr:
        """Return the English name of the day of the week."""
    def dayofyear(self) -> Expr:
        """Return the day of the year, from 1 to 366."""
    def decode(self, errors: Literal['strict', 'ignore', 'replace']='strict') -> Expr:
        """Read bytes as UTF-8. A row that is not UTF-8 fails, unless `errors` says otherwise."""
    def degrees(self) -> Expr:
        """Convert an angle from radians to degrees."""
    def divide(self, b: Subject) -> Expr:
        """Divide `a` by `b`, giving a float."""
    def divide_or_null(self, b: Subject) -> Expr:
        """Return `a / b`, or null where `b` is zero."""
    def divide_or_zero(self, b: Subject) -> Expr:
        """Return `a / b`, or zero where `b` is zero."""
    def duration(self, unit: DurationUnit) -> Expr:
        """Return the duration of `count` units, from a week down to a nanosecond. A day is 24 hours."""
    def encode(self) -> Expr:
        """Return the UTF-8 bytes of a text."""
    def ends_with(self, suffix: Text) -> Expr:
        """Return whether the text ends with a literal suffix."""
    def epoch(self) -> Expr:
        """Return the seconds since 1970 in UTC, with their fraction, as f64."""
    def epoch_ms(self) -> Expr:
        """Return the milliseconds since 1970 in UTC, rounded down, as i64."""
    def epoch_ns(self) -> Expr:
        """Return the nanoseconds since 1970 in UTC, as i64, which holds the years 1678 to 2261."""
    def epoch_us(self) -> Expr:
        """Return the microseconds since 1970 in UTC, rounded down, as i64."""
    def equal(self, b: Comparand) -> Expr:
        """Return whether two values are equal. NaN equals nothing."""
    def exp(self) -> Expr:
        """Return e to the power of `a`."""
    def factorial(self) -> Expr:
        """Return the product of the integers from 1 to `a`, as an i64. It fails outside 0 to 20."""
    def field(self, name: str) -> Expr:
        """Return a field of a struct, or the value that a map has for a name."""
    def flatten(self) -> Expr:
        """Join the lists in a list of lists. Those that are null are skipped."""
    def floor(self) -> Expr:
        """Round a number down, keeping its type. A decimal gets a scale of 0."""
    def floor_divide(self, b: Subject) -> Expr:
        """Divide `a` by `b` and round the quotient down, as Python does."""
    def format_ts(self, fmt: str) -> Expr:
        """Format a time as text, by Python's `strftime` directives in the C locale."""
    def from_base64(self) -> Expr:
        """Read Base64 as bytes. It must have the standard alphabet, its padding, and no white space."""
    def from_epoch(self, unit: Unit) -> Expr:
        """Return the timestamp that is `a` units after the start of 1970, with no time zone."""
    def gamma(self) -> Expr:
        """Return the gamma function, which at a whole number is the factorial of `a - 1`."""
    def gcd(self, b: Subject) -> Expr:
        """Return the greatest common divisor of two integers, as an i64 that is not negative."""
    def get_item(self, key: Operand) -> Expr:
        """Return `a[key]`: an element of a list, a character of text, a map's value or a field."""
    def greater(self, b: Comparand) -> Expr:
        """Return whether `a` is greater than `b`."""
    def greater_equal(self, b: Comparand) -> Expr:
        """Return whether `a` is greater than or equal to `b`."""
    def hamming(self, b: Operand) -> Expr:
        """Return the number of positions at which two texts differ. Unequal lengths fail the row."""
    def hash64(self) -> Expr:
        """Return the 8-byte BLAKE2b digest as a big-endian i64, which is the same in every process."""
    def hex(self) -> Expr:
        """Write an integer in hexadecimal, or bytes as two such digits each."""
    def hour(self) -> Expr:
        """Return the hour, from 0 to 23."""
    def if_null(self, fallback: Operand) -> Expr:
        """Return `a`, or `fallback` where `a` is null."""
    def interval(self, days: Subject=0, duration: Subject=...) -> Expr:
        """Return a calendar interval, to add to a time or to bucket times by."""
    def ip_in(self, cidrs: Networks) -> Expr:
        """Return whether an IPv4 or IPv6 address is in a network, or in any of a list of them."""
    def is_finite(self) -> Expr:
        """Return whether a number is neither NaN nor infinite. Every integer is finite."""
    def is_in(self, values: Constants) -> Expr:
        """Return whether a value is in a list of constants."""
    def is_nan(self) -> Expr:
        """Return whether a number is NaN."""
    def is_not_null(self) -> Expr:
        """Return whether a value is not null."""
    def is_null(self) -> Expr:
        """Return whether a value is null. NaN is not null."""
    def isoyear(self) -> Expr:
        """Return the year that a time's `week` belongs to."""
    def jaccard(self, b: Operand) -> Expr:
        """Return the share of the distinct code points that are in both texts. Empty text fails."""
    def jaro_similarity(self, b: Operand) -> Expr:
        """Return Jaro's similarity, from 0 to 1. It is 0 if either text is empty."""
    def jaro_winkler_similarity(self, b: Operand) -> Expr:
        """Return Jaro's similarity, raised by Winkler's rule if the texts start alike."""
    def json_array_length(self, path: Paths='$') -> Expr:
        """Return the number of items in the array at a path, as u64. Any other value gives 0."""
    def json_exists(self, path: Paths) -> Expr:
        """Return whether there is a value at a path, even if that is JSON's null."""
    def json_extract(self, path: Paths) -> Expr:
        """Return the value at a [path](json.md#paths) as minified `json`, or null if there is none."""
    def json_extract_string(self, path: Paths) -> Expr:
        """Return the value at a path as text. A string loses its quotes, and JSON's null is null."""
    def json_keys(self, path: Paths='$') -> Expr:
        """Return the keys of the object at a path. Any other value gives an empty list."""
    def json_parse(self, dtype: TypeOrSchema) -> Expr:
        """Read JSON text as a value of a [declared type](json.md#declared-types)."""
    def json_type(self, path: Paths='$') -> Expr:
        """Return the type of the value at a path, by DuckDB's name for it."""
    def json_valid(self) -> Expr:
        """Return whether the text is one JSON value."""
    def json_value(self, path: Paths) -> Expr:
        """Return the JSON text of a string, number or boolean at a path, and null for anything else."""
    def last_day(self) -> Expr:
        """Return the last day of a time's month, as a date."""
    def lcm(self, b: Subject) -> Expr:
        """Return the least common multiple of two integers, as an i64 that is not negative."""
    def left(self, count: Integer) -> Expr:
        """Return the first `count` code points, or if that is negative, all but the last `-count`."""
    def left_grapheme(self, count: Integer) -> Expr:
        """Do as `left` does, but count in graphemes."""
    def length(self) -> Expr:
        """Return the number of code points in the text, or of items in a list or a map, as i32."""
    def length_grapheme(self) -> Expr:
        """Return the number of graphemes in the text."""
    def less(self, b: Comparand) -> Expr:
        """Return whether `a` is less than `b`. Text is ordered by code point."""
    def less_equal(self, b: Comparand) -> Expr:
        """Return whether `a` is less than or equal to `b`."""
    def levenshtein(self, b: Operand) -> Expr:
        """Return the fewest insertions, deletions and substitutions that turn one text into the other."""
    def lgamma(self) -> Expr:
        """Return the logarithm of the gamma function's absolute value, which overflows far later."""
    def list_append(self, item: Operand) -> Expr:
        """Add an item at the end of a list. A null list counts as empty."""
    def list_avg(self) -> Expr:
        """Return the mean of a list, as f64."""
    def list_concat(self, *args: Subject) -> Expr:
        """Join lists end to end. A null list counts as empty, whereas `concat` would give null."""
    def list_contains(self, value: Comparand) -> Expr:
        """Return whether a list has an item that equals a value."""
    def list_cosine_similarity(self, b: Subject) -> Expr:
        """Return the cosine of the angle between two lists, with the rules of `list_dot_product`."""
    def list_count(self) -> Expr:
        """Return how many of a list's items are not null, as i32."""
    def list_distance(self, b: Subject) -> Expr:
        """Return the Euclidean distance between two lists, with the rules of `list_dot_product`."""
    def list_distinct(self) -> Expr:
        """Remove nulls and repeated items from a list. The others keep their order."""
    def list_dot_product(self, b: Subject) -> Expr:
        """Return the dot product of two lists of numbers. It is f32 if they are, and otherwise f64."""
    def list_filter(self, function: Lambda) -> Expr:
        """Keep the items of a list for which a lambda is true."""
    def list_get(self, index: Subject) -> Expr:
        """Return the element at an index, or null if the index is out of range."""
    def list_has_all(self, b: Subject) -> Expr:
        """Return whether `a` has every item of `b`. Null items do not count."""
    def list_has_any(self, b: Subject) -> Expr:
        """Return whether two lists have an item in common. Null items do not count."""
    def list_intersect(self, b: Subject) -> Expr:
        """Return the distinct items of `a` that are also in `b`. As in DuckDB, a null `b` is empty."""
    def list_length(self) -> Expr:
        """Return the number of elements in a list, or of entries in a map, as i32."""
    def list_max(self) -> Expr:
        """Return the greatest item of a list, in the order of `list_sort`."""
    def list_min(self) -> Expr:
        """Return the least item of a list, in the order of `list_sort`."""
    def list_position(self, value: Operand) -> Expr:
        """Return the index, from 0, of the first item that equals a value, or null if none does."""
    def list_prepend(self, item: Operand) -> Expr:
        """Add an item at the start of a list. A null list counts as empty. SQL takes the item first."""
    def list_range(self, stop: Subject, step: Subject=1) -> Expr:
        """Make the list of the integers in Python's `range(start, stop, step)`."""
    def list_reduce(self, function: Reducer) -> Expr:
        """Fold a list from the left, by a lambda of the total so far and the next item."""
    def list_reverse(self) -> Expr:
        """Reverse the order of a list's items."""
    def list_slice(self, start: Subject, stop: Subject=None, step: int=1) -> Expr:
        """Return `a[start:stop:step]` of a list or of text, as Python would. Text takes no step."""
    def list_sort(self, descending: bool=False, nulls_first: bool=False) -> Expr:
        """Sort the items of a list. Text is ordered by code point."""
    def list_sum(self) -> Expr:
        """Add up a list. Integers give i64 or u64, and fail the row if the sum does not fit."""
    def list_transform(self, function: Lambda) -> Expr:
        """Replace each item of a list with what a lambda gives for it. It may read other columns."""
    def list_value(self, *items: Subject) -> Expr:
        """Make a list of the arguments, in their common type."""
    def log(self) -> Expr:
        """Return the natural logarithm, which is -inf at zero and NaN below zero."""
    def log10(self) -> Expr:
        """Return the logarithm to base 10."""
    def log2(self) -> Expr:
        """Return the logarithm to base 2."""
    def lower(self) -> Expr:
        """Convert text to lower case. Each code point maps to exactly one code point."""
    def lpad(self, width: Integer, fill: Text=' ') -> Expr:
        """Bring text to `width` code points by repeating `fill` before it. Longer text loses its end."""
    def ltrim(self, characters: OptionalText=None) -> Expr:
        """Trim only the start of the text."""
    def make_date(self, month: Subject, day: Subject) -> Expr:
        """Return the date that has these fields. A row fails if there is no such date."""
    def make_time(self, minute: Subject, second: Subject=0) -> Expr:
        """Return the time of day that has these fields. The second may have a fraction."""
    def make_timestamp(self, month: Subject, day: Subject, hour: Subject=0, minute: Subject=0, second: Subject=0) -> Expr:
        """Return the timestamp that has these fields, in microseconds and with no time zone."""
    def map_contains(self, key: Comparand) -> Expr:
        """Return whether a map has a key."""
    def map_entries(self) -> Expr:
        """Return a map as a list of structs, which each have a `key` and a `value`."""
    def map_from_entries(self) -> Expr:
        """Make a map of a list of structs, which each have a key and then a value."""
    def map_from_lists(self, values: Subject) -> Expr:
        """Make a map of a list of keys and a list of values."""
    def map_get(self, key: Comparand) -> Expr:
        """Return the value that a map has for a key, or null if it has none."""
    def map_keys(self) -> Expr:
        """Return the list of a map's keys."""
    def map_values(self) -> Expr:
        """Return the list of a map's values."""
    def max2(self, b: Subject) -> Expr:
        """Return the larger of two numbers, times or texts. Null and NaN propagate."""
    def md5(self) -> Expr:
        """Return the MD5 digest as 32 hex digits."""
    def md5_number_lower(self) -> Expr:
        """Return the last eight bytes of the MD5 digest as a little-endian u64, as DuckDB does."""
    def md5_number_upper(self) -> Expr:
        """Return the first eight bytes of the MD5 digest as a little-endian u64, as DuckDB does."""
    def microsecond(self) -> Expr:
        """Return the microseconds since the last whole second, from 0 to 999,999."""
    def millisecond(self) -> Expr:
        """Return the milliseconds since the last whole second, from 0 to 999."""
    def min2(self, b: Subject) -> Expr:
        """Return the smaller of two numbers, times or texts. Null and NaN propagate."""
    def minute(self) -> Expr:
        """Return the minute, from 0 to 59."""
    def modulo(self, b: Subject) -> Expr:
        """Return the remainder of `a // b`, which has the divisor's sign, as in Python."""
    def month(self) -> Expr:
        """Return the month, from 1 to 12."""
    def monthname(self) -> Expr:
        """Return the English name of the month."""
    def multiply(self, b: Subject) -> Expr:
        """Multiply two numbers."""
    def nanosecond(self) -> Expr:
        """Return the nanoseconds since the last whole second, from 0 to 999,999,999."""
    def negate(self) -> Expr:
        """Change the sign of a number."""
    def nextafter(self, toward: Subject) -> Expr:
        """Return the float that comes next after `a` on the way to `toward`."""
    def nfc_normalize(self) -> Expr:
        """Convert text to Unicode's normal form C, in which a letter and its accent are one code point."""
    def not_(self) -> Expr:
        """Return the opposite of a condition, or an integer with all the bits of its type flipped."""
    def not_equal(self, b: Comparand) -> Expr:
        """Return whether two values differ."""
    def null_if(self, b: Operand) -> Expr:
        """Return null where `a` equals `b`, and otherwise `a`."""
    def or_(self, b: Subject) -> Expr:
        """Return whether either condition is true. `null | true` is true."""
    def parse_ts(self, fmt: str, unit: Unit='ms') -> Expr:
        """Parse text as a timestamp, by Python's `strptime` directives."""
    def parse_ts_or_null(self, fmt: str, unit: Unit='ms') -> Expr:
        """Parse as `parse_ts` does, but give null for the rows that do not parse."""
    def pow(self, b: Subject) -> Expr:
        """Raise `a` to the power of `b`. Between integers it is exact, and a negative exponent fails."""
    def quarter(self) -> Expr:
        """Return the quarter of the year, from 1 to 4."""
    def radians(self) -> Expr:
        """Convert an angle from degrees to radians."""
    def regex_extract(self, pattern: str, group: str | int=0, flags: str='') -> Expr:
        """Return a group of the first match, by its name or its number. Group 0 is the whole match."""
    def regex_match(self, pattern: str, flags: str='') -> Expr:
        """Return whether the pattern matches anywhere in the text."""
    def regex_replace(self, pattern: str, replacement: str, flags: str='') -> Expr:
        """Replace every match of a pattern."""
    def regexp_escape(self) -> Expr:
        """Return a pattern that matches exactly the text."""
    def regexp_extract_all(self, pattern: str, group: str | int=0, flags: str='') -> Expr:
        """Return a list with one group of every match. It has a null where the group took no part."""
    def regexp_split_to_array(self, pattern: str, flags: str='') -> Expr:
        """Split text at each match of a pattern, giving a list."""
    def remainder(self, b: Subject) -> Expr:
        """Return the remainder of `a / b` with the dividend's sign, as in SQL."""
    def repeat(self, count: Integer) -> Expr:
        """Repeat the text. A count below 1 gives empty text."""
    def replace(self, old: Text, new: Text) -> Expr:
        """Replace every occurrence of the literal `old` with `new`."""
    def replace_time_zone(self, zone: str | None) -> Expr:
        """Return the same local time in another time zone, or with None, in no zone."""
    def reverse(self) -> Expr:
        """Reverse the order of the graphemes, so that accents stay on their letters."""
    def right(self, count: Integer) -> Expr:
        """Return the last `count` code points, or if that is negative, all but the first `-count`."""
    def right_grapheme(self, count: Integer) -> Expr:
        """Do as `right` does, but count in graphemes."""
    def round(self, ndigits: int=0, *, ties: Literal['even', 'away']='even') -> Expr:
        """Round a number to `ndigits` decimals, keeping its type. A decimal gets at most that scale."""
    def rpad(self, width: Integer, fill: Text=' ') -> Expr:
        """Bring text to `width` code points by repeating `fill` after it. Longer text loses its end."""
    def rtrim(self, characters: OptionalText=None) -> Expr:
        """Trim only the end of the text."""
    def second(self) -> Expr:
        """Return the whole second, from 0 to 59."""
    def sha1(self) -> Expr:
        """Return the SHA-1 digest as 40 hex digits."""
    def sha256(self) -> Expr:
        """Return the SHA-256 digest as 64 hex digits."""
    def shift_left(self, count: Subject) -> Expr:
        """Multiply an integer by `2 ** count`, keeping its type. Overflow or a negative count fails."""
    def shift_right(self, count: Subject) -> Expr:
        """Divide an integer by `2 ** count` and round down, keeping its type. A negative count fails."""
    def sign(self) -> Expr:
        """Return the sign of a number as -1, 0 or 1, in its type, or i8 for a decimal. NaN stays NaN."""
    def signbit(self) -> Expr:
        """Return whether a number has a minus sign. Unlike `a < 0`, this is true of -0.0."""
    def sin(self) -> Expr:
        """Return the sine of an angle."""
    def sinh(self) -> Expr:
        """Return the hyperbolic sine."""
    def split(self, pattern: Text, max_splits: int=-1) -> Expr:
        """Split text at a literal separator, giving a list. `max_splits=-1` sets no limit."""
    def sqrt(self) -> Expr:
        """Return the square root, or NaN for a negative number."""
    def starts_with(self, prefix: Text) -> Expr:
        """Return whether the text starts with a literal prefix."""
    def strip_accents(self) -> Expr:
        """Remove accents and all other combining marks. Letters such as ø and ß stay as they are."""
    def strlen(self) -> Expr:
        """Return the size of text or bytes, in bytes."""
    def strpos(self, part: Text) -> Expr:
        """Return where `part` first occurs, in code points from 0, or -1 if it does not."""
    def struct_insert(self, /, **fields: Subject) -> Expr:
        """Add fields to a struct. As in DuckDB, a null struct counts as one whose fields are null."""
    def substring(self, start: Integer, length: OptionalInteger=None) -> Expr:
        """Return `a[start:][:length]`, counted in code points from 0."""
    def substring_grapheme(self, start: Integer, length: OptionalInteger=None) -> Expr:
        """Do as `substring` does, but count in graphemes."""
    def subtract(self, b: Subject) -> Expr:
        """Subtract `b` from `a`."""
    def tan(self) -> Expr:
        """Return the tangent of an angle."""
    def tanh(self) -> Expr:
        """Return the hyperbolic tangent."""
    def time_bucket(self, width: Subject, origin: Operand=None) -> Expr:
        """Round a time down to the start of its bucket, by the local clock."""
    def to_base(self, radix: int, min_length: int=0) -> Expr:
        """Write an integer in a base from 2 to 36, padded with zeros. A negative integer fails."""
    def to_base64(self) -> Expr:
        """Write bytes in Base64, with the standard alphabet and padding."""
    def to_json(self) -> Expr:
        """Return a value as `json`, as it [would be written](json.md#how-json-is-written) to a file."""
    def to_timestamp(self) -> Expr:
        """Convert seconds since 1970, which may have a fraction, to a timestamp in UTC."""
    def total_days(self) -> Expr:
        """Return the length of a duration in days of 24 hours, as f64."""
    def total_hours(self) -> Expr:
        """Return the length of a duration in hours, as f64."""
    def total_minutes(self) -> Expr:
        """Return the length of a duration in minutes, as f64."""
    def total_seconds(self) -> Expr:
        """Return the length of a duration in seconds, as f64."""
    def translate(self, old: Text, new: Text) -> Expr:
        """Replace each code point of `old` with the one at its position in `new`."""
    def trim(self, characters: OptionalText=None) -> Expr:
        """Remove Unicode white space, or else the given characters, from both ends of the text."""
    def trunc(self, ndigits: int=0) -> Expr:
        """Round a number toward zero, to `ndigits` decimals, keeping its type."""
    def try_(self) -> Expr:
        """Return null for the rows where any part of an expression fails."""
    def unbin(self) -> Expr:
        """Read binary digits as bytes. Leading zeros make them up to a multiple of eight."""
    def unhex(self) -> Expr:
        """Read hexadecimal digits, in either case, as bytes. An odd number of them gets a leading zero."""
    def unicode(self) -> Expr:
        """Return the first code point as i32, or -1 for empty text."""
    def upper(self) -> Expr:
        """Convert text to upper case. Each code point maps to exactly one code point."""
    def url_decode(self) -> Expr:
        """Replace each `%XX` with its byte. A row fails if those bytes are not UTF-8."""
    def url_encode(self) -> Expr:
        """Write each byte as `%XX`, except ASCII letters, digits and `-._~`."""
    def url_fragment(self) -> Expr:
        """Return what follows the `#`, or empty text if there is no fragment."""
    def url_host(self) -> Expr:
        """Return the host, without any user, password, port or brackets."""
    def url_parameter(self, name: Text) -> Expr:
        """Return the first value that the query has for a name, or null if it has none."""
    def url_path(self) -> Expr:
        """Return the path as it is written, which may be empty."""
    def url_port(self) -> Expr:
        """Return the port as i32, or null unless the URL gives a number from 0 to 65535 for it."""
    def url_query(self) -> Expr:
        """Return what follows the `?`, up to any `#`, or empty text if there is no query."""
    def url_scheme(self) -> Expr:
        """Return the scheme in lower case, or empty text if there is none."""
    def week(self) -> Expr:
        """Return the ISO 8601 week, from 1 to 53. Weeks start on Monday, and week 1 has 4 January."""
    def weekday(self) -> Expr:
        """Return the day of the week, where Monday is 0."""
    def xor(self, b: Subject) -> Expr:
        """Return the bits that are set in just one of two integers, or whether two conditions differ."""
    def year(self) -> Expr:
        """Return the year of a date or timestamp."""
