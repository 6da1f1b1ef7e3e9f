"""The consumer runtime: topics in, handlers and windows, topics out."""
