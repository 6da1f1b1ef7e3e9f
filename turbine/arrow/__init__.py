"""What every layer needs of Arrow: helpers for `arrays`, and the conversion from Python.

The conversion changes no value at any depth. `declared` converts to a given type, `inferred` finds
the type first, and `columns` takes whole columns and frames to them. `tables` joins the results.
"""
