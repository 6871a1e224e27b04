"""Bytes into a table of untyped cells: delimited text, JSON, Parquet and xlsx."""
