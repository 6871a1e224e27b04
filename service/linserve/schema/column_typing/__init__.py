"""Deciding each column's role: a profile of facts, a table of rules over it, and a router."""
