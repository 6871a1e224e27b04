"""Bytes into a table of untyped cells: delimited text, JSON, JSON Lines, Parquet and workbooks."""
