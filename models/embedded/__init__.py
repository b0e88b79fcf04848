"""The embedded model: a sentence encoder, a tuned entailment model and three small heads."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
