"""HTTP: routes, their schemas, access control and errors."""
