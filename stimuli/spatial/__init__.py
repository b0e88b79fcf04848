"""What goes into the spatial study: verbs, options, pictures, norms and people's answers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
