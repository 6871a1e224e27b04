"""Learning more rows without the earlier ones."""
