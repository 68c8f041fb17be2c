"""Replacements for layers that run faster on x86 processors. All but ``onednn`` load Numba."""

ROW_STEP = 8
"""oneDNN keeps about a megabyte of code for each shape, so lengths are rounded up to this."""

ZERO_POINT = 128
"""The byte that represents zero. oneDNN is only fast on unsigned inputs."""
