"""The one place where cells get their meaning, whichever format they came in."""
