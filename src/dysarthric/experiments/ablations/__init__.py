"""``experiment ablation``: variants of a recogniser, compared under one protocol."""
