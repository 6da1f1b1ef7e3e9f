"""Reads and writes CSV.

`layout` finds the separator and the header from a `sample` of the first lines, with the help of
`titles`. The rows below are cut into `pieces`, and those into `cells`. `reading` drives all that
and hands the cells to `columns`, which gives them types.
"""
