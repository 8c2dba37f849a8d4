"""Attribute and label files, in each of their layouts."""
