"""Delimited text: its records, its header, and tables of them."""
