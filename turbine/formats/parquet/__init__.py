"""Parquet, which Arrow decodes and encodes."""
