"""Annotate a file through the library: library.py sync|async PAIRS URL DATABASE CONCURRENCY"""

import asyncio
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from a3e import Annotator


async def _count_async(annotator: Annotator, rows: Iterable[dict[str, str]]) -> int:
    return sum([each.status != "ok" async for each in annotator.aannotate_many(rows)])


def main(interface: str, pairs: str, url: str, database: str, concurrency: str) -> int:
    annotator = Annotator(base_url=url, db=database, concurrency=int(concurrency))
    with annotator, Path(pairs).open() as file:
        rows = map(json.loads, file)
        if interface == "async":
            return asyncio.run(_count_async(annotator, rows))
        return sum(each.status != "ok" for each in annotator.annotate_many(rows))


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:])))
