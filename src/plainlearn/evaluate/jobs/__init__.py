"""One file for each command: a function of a table, and the result that it returns."""
