"""A scripted OpenAI-compatible server on loopback, for tests and benchmarks. It judges nothing."""

import asyncio
import inspect
import json
import re
import threading
import zlib
from collections.abc import Callable
from typing import Any, Self

from aiohttp import web

from a3e.schema import Label

Body = dict[str, Any]
Script = Callable[[Body], Any]
"""From a request's body to the reply's text, or a whole `web.Response`. It may be async."""

_MARKED_LABEL = re.compile(rf"\[({'|'.join(Label)})\]")


def scripted_a3e(body: Body) -> str:
    """Valid replies to the default prompts. A story that says `[Anomaly]` gets that label."""
    prompt: str = body["messages"][0]["content"]
    marked = _MARKED_LABEL.search(prompt)
    label = Label(marked[1]) if marked else list(Label)[zlib.crc32(prompt.encode()) % len(Label)]
    entities, events, causes = label.judgements
    reply: Body
    if "entities_similar" in prompt:
        paired = [{"base": "the hero", "target": "the heroine"}] * 3
        reply = {"entities": paired, "reason": "as scripted", "entities_similar": entities}
    elif "causes_similar" in prompt:
        verdict = {"reason": "both play the same part", "verdict": "similar"}
        verdict |= {} if events else {"verdict": "irrelevant"}
        reply = {
            "links": dict.fromkeys(re.findall(r"(?m)^L\d+", prompt), verdict),
            "roles_kept": causes,
            "events_reason": "as scripted",
            "events_similar": events,
            "causes_reason": "as scripted",
            "causes_similar": causes,
            "score": 10 + 20 * events + 60 * causes,
        }
    else:
        bases, targets = re.findall(r"(?m)^B\d+", prompt), re.findall(r"(?m)^\d+ ", prompt)
        reply = {base: [at] * (at <= len(targets)) for at, base in enumerate(bases, 1)}
    return json.dumps(reply)


def completion(text: str | None, finish_reason: str = "stop", **changes: object) -> web.Response:
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": finish_reason,
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    body = {"id": "0", "object": "chat.completion", "created": 0, "model": "scripted"}
    return web.json_response(body | {"choices": [choice], "usage": usage} | changes)


class ScriptedServer:
    """Runs on a thread while its `with` block lasts. Its attributes may change meanwhile."""

    def __init__(self, script: Script = scripted_a3e, *, model: str = "scripted", port: int = 0):
        self.script = script
        self.models: list[Body] = [{"id": model}]
        self.key: str | None = None
        self.keys_seen: set[str | None] = set()
        self.port = port
        self.requests: list[Body] = []
        self.in_flight = self.most_in_flight = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self) -> Self:
        app = web.Application(client_max_size=2**26)
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/completions", self._complete)
        app.router.add_post("/openai/deployments/{name}/chat/completions", self._complete)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    async def _listen(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _check_key(self, request: web.Request) -> None:
        azure_key = request.headers.get("api-key")
        sent = request.headers.get("Authorization") or (azure_key and f"Bearer {azure_key}")
        self.keys_seen.add(sent)
        if self.key and sent != f"Bearer {self.key}":
            raise web.HTTPUnauthorized(text=f"Incorrect API key provided: {sent}")

    async def _list_models(self, request: web.Request) -> web.Response:
        self._check_key(request)
        return web.json_response({"object": "list", "data": self.models})

    async def _complete(self, request: web.Request) -> web.Response:
        self._check_key(request)
        body = await request.json()
        self.requests.append(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            answer = self.script(body)
            answer = await answer if inspect.isawaitable(answer) else answer
        finally:
            self.in_flight -= 1
        return answer if isinstance(answer, web.Response) else completion(answer)
