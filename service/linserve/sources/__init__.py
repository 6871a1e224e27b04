"""Training rows from files under the source root, a partition at a time: here, or on a cluster."""
