"""The ranks of a job: their exchanges, hardware and signals."""
