"""What the steps ask: chat servers, chat models in this process, the embedded model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
