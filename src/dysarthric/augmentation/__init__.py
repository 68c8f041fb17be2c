"""Altered copies of recordings."""

import lazy_loader

# Recognition needs only the tempo, and SciPy is slow to import, so names load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
