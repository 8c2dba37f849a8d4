"""What is done with finished vectors: scoring them, and reporting the scores."""
