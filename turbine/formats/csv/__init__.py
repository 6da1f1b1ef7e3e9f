"""CSV: `layout` finds the separator and the header, and `cells` splits the rows below it."""
