"""From a request's bytes to typed columns, and from scores back to a file."""
