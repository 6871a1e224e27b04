"""Training on the rows of several sites, of which only totals over them all are ever seen."""
