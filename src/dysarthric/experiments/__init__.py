"""Evaluating and comparing recognisers, and the papers' protocols.

A protocol is a module with one function. Its result has ``tables()`` and ``notices`` for a
terminal and ``to_dict()`` for JSON, and it writes its own report.
"""

import lazy_loader

# Scoring needs no protocol, so names are listed in __init__.pyi and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
