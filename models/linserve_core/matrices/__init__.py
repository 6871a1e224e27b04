"""Encoded rows, held densely or sparsely, behind the few products that a solver needs."""
