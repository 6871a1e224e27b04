"""Cells into typed columns, whichever format they came in: inferred at training, applied later."""
