"""SQL queries, translated into the calls of frames."""
