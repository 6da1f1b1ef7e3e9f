"""The native JSON decoder, which turns documents into Arrow buffers or declines them.

`documents` walks over objects and arrays, guided by the table of `fields`. `values` reads the
scalars into column builders, and `tokens` checks and skips JSON's syntax. `formats.json.decoder`
builds the table for a schema, and runs all this.

The JSON functions use `tokens` too. `outline` validates a document, `search` follows paths through
it, and `answers` writes what was asked about the values there.
"""
