"""The routines that encode rows as JSON or Avro, and that decode Avro.

A codec is generated for each schema as an array of *steps*, which these fixed routines carry out.
So a new schema needs no compiler. `formats` generates the steps.
"""
