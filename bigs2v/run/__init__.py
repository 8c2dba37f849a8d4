"""What a job leaves on disk: the run folder, checkpoints and files of vectors."""
