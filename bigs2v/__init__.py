"""Node embeddings for large attributed graphs."""
