"""Kinds of node: which files hold them, joining them, and ids of the wrong one."""
