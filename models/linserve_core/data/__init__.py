"""Typed columns and labels, as a dataset in memory or in partitions."""
