"""HTML displays for notebooks. Each class imports its own when `_repr_html_` is first called."""
