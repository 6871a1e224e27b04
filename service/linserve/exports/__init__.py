"""A version as a file for other programs, and such a file as a version again."""
