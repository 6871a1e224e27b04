"""A version as one HTML page that needs nothing else: no script, no font and no server."""

TRAFFIC_PLACE = "<!-- traffic -->"
"""Where the section on live traffic goes in a page."""
