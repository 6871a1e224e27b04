"""Typed columns, and the encoder learnt from them."""
