"""A quicker start for commands that work in Arrow alone, whose imports take longer than small jobs do."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextmanager
def lean_imports() -> Iterator[None]:
    """Import within this block. In a program that has loaded Arrow already, it does nothing."""
    if "pyarrow" in sys.modules:
        yield
        return
    # Modules live until the end, so looking for garbage among them is wasted, now and later.
    gc.disable()
    try:
        _spare_arrow_pandas()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _spare_arrow_pandas() -> None:
    """Arrow imports pandas to see whether its first list is a Series. Denied, it waits until it needs pandas."""
    import pyarrow as pa

    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
