"""Readers that turn a user's files into a Graph."""
