"""One pass over a spec's statements, which writes out its blocks and loops as a graph."""
