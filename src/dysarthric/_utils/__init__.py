"""Internal helpers that any layer may import."""
