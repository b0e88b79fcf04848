"""Self-contained HTML pages: the frame, tables and plots that every report shares."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
