"""The steps of the A3E graph as the embedded model takes them, a batch at a time."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
