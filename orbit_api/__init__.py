"""Orbit's public Python API: the names that `__init__.pyi` lists, and nothing else.

Each is imported when it is first used, so that a program pays only for what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
