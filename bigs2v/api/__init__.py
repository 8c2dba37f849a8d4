"""The Python interface: the commands' code, for graphs that a program holds."""
