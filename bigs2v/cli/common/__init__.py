"""What the commands share: their settings, their errors and their output."""
