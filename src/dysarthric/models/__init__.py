"""Networks: tensors in, tensors out."""

import lazy_loader

# The networks load torch, so names are listed in __init__.pyi and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
