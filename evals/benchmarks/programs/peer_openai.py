"""Send ready-made prompts with the openai client: peer_openai.py PROMPTS URL CONCURRENCY"""

import asyncio
import json
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

import openai


async def _work(client: openai.AsyncOpenAI, prompts: Iterator[str], db: sqlite3.Connection) -> None:
    for prompt in prompts:
        reply = await client.chat.completions.create(
            model="scripted", messages=[{"role": "user", "content": prompt}]
        )
        db.execute("INSERT INTO replies VALUES (?)", (reply.choices[0].message.content,))


async def main(path: str, url: str, concurrency: str) -> None:
    prompts = iter(json.loads(Path(path).read_text()))
    db = sqlite3.connect("openai.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=1; CREATE TABLE replies (text)")
    http = openai.DefaultAioHttpClient()
    async with openai.AsyncOpenAI(base_url=url, api_key="none", http_client=http) as client:
        await asyncio.gather(*(_work(client, prompts, db) for _ in range(int(concurrency))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
