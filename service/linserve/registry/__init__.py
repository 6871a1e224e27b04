"""Where versions are kept: the database, and the artifact stored in it."""
