"""The exact forms of the functions of numbers, for decimals of up to 38 digits.

A decimal is an integer, its *unscaled* value, that counts units of `10**-scale`. The data of a
value is always 128 bits wide, as in Arrow. The rules here work on just the low 64 bits where the
precision allows, and then the high half is never loaded. Wider products and quotients test each
block of rows, and take a quicker route if its values are small.

The functions are declared with those of the other numbers, whose rules call these.
"""
