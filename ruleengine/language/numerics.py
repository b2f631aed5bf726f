"""How far a rewrite may change results."""

NUMERICS = ("exact", "reorder", "approximate")
"""From the strictest class to the loosest."""
