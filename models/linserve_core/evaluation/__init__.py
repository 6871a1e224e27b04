"""Judging a model: splits, metrics and curves."""
