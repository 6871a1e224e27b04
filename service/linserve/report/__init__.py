"""A version as one HTML page that needs nothing else: no script, no font and no server."""
