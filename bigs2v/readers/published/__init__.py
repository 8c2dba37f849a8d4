"""Whole graphs in the layouts in which they are published."""
