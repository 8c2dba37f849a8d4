"""Scoring vectors beside training-free controls, and reporting the scores."""
