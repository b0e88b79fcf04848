"""A run's progress on stderr: a bar on a terminal, plain lines elsewhere."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Callable

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_FRAMES = 0.2


class Progress:
    """Counts calls as well as rows, because a slow model may finish no row for minutes."""

    def __init__(
        self, counts: Counter[str], initial: int, total: int | None, calls: Callable[[], int]
    ) -> None:
        """`counts` holds the `rows` done and those `failed`, which the run keeps up to date."""
        self._rows, self._initial, self._total, self._calls = counts, initial, total, calls

    async def show(self) -> None:
        """Runs until it is cancelled."""
        await (self._show_bar() if sys.stderr.isatty() else self._show_lines())

    async def _show_bar(self) -> None:
        with tqdm(total=self._total, initial=self._initial, unit=" rows", smoothing=0.05) as bar:
            try:
                while True:
                    await asyncio.sleep(_SECONDS_BETWEEN_FRAMES)
                    bar.update(self._rows["rows"] - bar.n)
                    bar.set_postfix_str(self._counts())
            finally:
                bar.update(self._rows["rows"] - bar.n)

    async def _show_lines(self) -> None:
        began = time.monotonic()
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LINES)
            line = tqdm.format_meter(
                self._rows["rows"],
                self._total or 0,
                time.monotonic() - began,
                ncols=0,
                unit=" rows",
                postfix=self._counts(),
                initial=self._initial,
            )
            print(line, file=sys.stderr)

    def _counts(self) -> str:
        calls = self._calls()
        return f"{calls:,} calls, " * bool(calls) + f"{self._rows['failed']:,} failed"
