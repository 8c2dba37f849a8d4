"""Files of vectors: a run's own, and other tools' formats."""
