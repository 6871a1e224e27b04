"""One reader per format. Each gives a `Table` of cells that nothing has typed yet."""
