"""The native JSON decoder, which turns documents into Arrow buffers or declines them.

`documents` walks over objects and arrays, guided by the table of `fields`. `values` reads the
scalars into column builders, and `tokens` checks and skips JSON's syntax. `formats.json.decoder`
builds the table for a schema, and runs all this.

The JSON functions use `tokens` too. `scanning` and `grammar` validate a document and make its
`outline`, `search` follows paths through that, and `answers` writes what was asked.
"""
