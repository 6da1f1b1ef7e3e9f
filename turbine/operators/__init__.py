"""The operators that queries run as. They have one interface, which `base.Operator` describes."""
