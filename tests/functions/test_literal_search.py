"""The search for several literals at once, against Python's `in`."""

import random

import pyarrow as pa
import pytest

import turbine
from turbine import functions as fn

# Most of these end in the same four bits, in one byte or another, so literals compete for keys.
ALPHABETS = ["aq1AQ", "abcrsBCR23", "aqá¡ñ", "abcdefghijlmnopqrtuvwxyz"]


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("ignores_case", [False, True])
def test_alternatives_that_share_bytes(alphabet, ignores_case):
    draw = random.Random(0)
    fold = str.lower if ignores_case else str

    def word(shortest, longest):
        return "".join(draw.choices(alphabet, k=draw.randint(shortest, longest)))

    for count in (2, 3, 5, 9, 16):
        for shortest in (1, 2, 4, 70):
            literals = [fold(word(shortest, shortest + 3)) for _ in range(count)]
            pieces = [
                *literals,
                *(each[:-1] for each in literals),
                *(each[1:] for each in literals),
            ]
            texts = [
                draw.choice(["", word(0, 3), "-" * draw.randrange(200)])
                + draw.choice([str, str.upper])(draw.choice(pieces))
                + word(0, 2)
                for _ in range(150)
            ]
            text = fn.lower("text") if ignores_case else fn.col("text")
            found = turbine.compile(fn.regex_match(text, "|".join(literals)))(
                {"text": pa.array(texts)}
            )
            assert found.to_pylist() == [any(x in fold(each) for x in literals) for each in texts]
