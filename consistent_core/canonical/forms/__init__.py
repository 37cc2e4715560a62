"""The kinds of canonical form. Each file here is one kind, and has its name.

A kind is imported when it is looked up, so listing the names does not load Numba.
"""

import pkgutil

from consistent_core.runtime.lazy import LazyTable

KINDS = LazyTable(
    {file.name: f"{__name__}.{file.name}:KIND" for file in pkgutil.iter_modules(__path__)}
)
