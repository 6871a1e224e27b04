"""Fitting weights to sums over blocks of rows."""
