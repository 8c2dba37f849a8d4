"""The link model: which edges are missing. docs/links.md describes it."""
