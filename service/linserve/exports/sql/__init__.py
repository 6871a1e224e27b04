"""The SQL export: reading cells, the score as a graph of values, and the writing of a dialect."""
