"""DeepWalk, node2vec and NBNE: sentences of nodes, and a skip-gram that learns from them."""
