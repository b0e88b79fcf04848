"""A least-recently-used cache for a function that is best asked many things at once."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Memory(Generic[Key, Value]):
    def __init__(self, compute: Callable[[list[Key]], Iterable[Value]], size: int) -> None:
        self._compute, self._size = compute, size
        self._known: OrderedDict[Key, Value] = OrderedDict()

    def __call__(self, keys: Sequence[Key]) -> list[Value]:
        new = [key for key in dict.fromkeys(keys) if key not in self._known]
        self._known.update(zip(new, self._compute(new), strict=True))
        values = [self._known[key] for key in keys]
        for key in keys:
            self._known.move_to_end(key)
        while len(self._known) > self._size:
            self._known.popitem(last=False)
        return values
