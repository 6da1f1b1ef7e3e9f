"""The plan tree that frames and SQL share, and the passes that take it to operators.

`execution.Execution` shows their order.
"""
