"""What the service does for a request, apart from HTTP."""
