"""Judging a model: metrics, curves, intervals and comparisons."""
