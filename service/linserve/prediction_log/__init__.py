"""The predictions that a model has given, kept in blocks of rows, with their outcomes."""
