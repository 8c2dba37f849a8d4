"""One list of edges: its columns, its rows, and what the summary says of it."""
