"""Compiled functions share the catalog's operators on bits."""

import turbine


def test_bits_beside_text_are_not_taken_for_conditions():
    @turbine.udf
    def masked(digits: str, mask: int) -> int:
        return (int(digits.lower()) & mask) + (mask & ~mask)

    program = turbine.compile(masked("digits", "mask"))
    assert program({"digits": ["7", "6", "5"], "mask": [2, 4, 1]}).to_pylist() == [2, 4, 1]
    assert "masked is compiled" in program.explain()
