"""A Hugging Face chat, base or vision model in this process, answering requests in batches.

ChatHuggingFace is not used: it runs one prompt at a time, and passes on neither images, nor a
started answer, nor token probabilities.
"""

import asyncio
import json
import logging
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Self

import torch

from a3e.errors import A3EError, RowError
from a3e.settings import Settings

from ..chat import NEXT_TURN, THINKING_TOKENS, ChatModel, Reply, Request
from .drafts import Draft
from .loading import Loaded, load
from .padded import PaddedDecoder, remember_images
from .prompting import images_in, is_plain, prompt_text
from .tree import TreeDecoder, fits_tree

log = logging.getLogger("a3e")

_GATHERING_SECONDS = 0.02
_TOKENS_IN_A_STOP = 8


class LocalChat(ChatModel):
    def __init__(self, name: str, model: Loaded, settings: Settings) -> None:
        self.name = name
        self.identity = {
            "name": name,
            "revision": model.revision,
            "dtype": str(model.network.dtype),
        }
        self._model = model
        self._ends = model.end_tokens
        self._may_grow = settings.max_tokens is None
        self._waiting: deque[Draft] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None
        self._decoder = self._new_decoder()
        remember_images(model.network)
        if model.network.device.type == "cpu":
            # Otherwise a masked step copies the whole cache once for each group of heads.
            os.environ.setdefault("TRANSFORMERS_SDPA_FORCE_GQA", "1")

    @classmethod
    async def load(cls, name: str, settings: Settings) -> Self:
        log.warning("Loading %s into this process.", name)
        return cls(name, await asyncio.to_thread(load, name), settings)

    async def complete(self, request: Request) -> Reply:
        if request.candidates:
            return await self._weigh(request)
        if request.schema and not request.prefill:
            return await self._write_json(request, next(iter(request.schema["properties"])))
        return await self._write(request)

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()
        for draft in [*self._waiting, *self._decoder.active]:
            draft.finished.cancel()
        # Frees the weights for the next model, once the step in progress has ended.
        self._thread.submit(self._model.network.to, "meta")

    async def _write(self, request: Request) -> Reply:
        draft = self._draft(request)
        await self._finish(draft)
        text = self._text(draft.written)
        return Reply(
            text=text.partition(NEXT_TURN)[0] if is_plain(self._model, request) else text,
            cut_off=not draft.is_complete(draft.written),
            prompt_tokens=len(draft.prompt),
            completion_tokens=len(draft.written),
        )

    async def _write_json(self, request: Request, first_key: str) -> Reply:
        """Nothing enforces a schema here, but a model that is started on one mostly keeps to it."""
        opening = f"{{{json.dumps(first_key)}:"
        reply = await self._write(replace(request, prefill=opening))
        return replace(reply, text=opening + reply.text)

    async def _weigh(self, request: Request) -> Reply:
        start = self._draft(request)
        drafts = [self._forcing(start, candidate) for candidate in request.candidates]
        await asyncio.gather(*map(self._finish, drafts))
        probabilities = [draft.probability for draft in drafts]
        return Reply(
            text="",
            probabilities=probabilities,
            prompt_tokens=len(start.prompt),
            completion_tokens=0,
        )

    def _forcing(self, start: Draft, candidate: str) -> Draft:
        # Encoded alone, a candidate could be split otherwise than in running text.
        before, after = self._tokens(start.text), self._tokens(start.text + candidate)
        forced = after[len(before) :] if after[: len(before)] == before else self._tokens(candidate)
        return Draft(
            text=start.text,
            images=start.images,
            prompt=start.prompt,
            forced=forced,
            limit=len(forced),
            is_complete=lambda _: False,
        )

    def _draft(self, request: Request) -> Draft:
        images, plain = images_in(request), is_plain(self._model, request)
        if images and (plain or not self._model.processor):
            raise RowError(f"{self.name} takes no images; choose a vision chat model")
        text = prompt_text(self._model, request)
        # A chat template writes the special tokens itself.
        prompt = self._model.tokenizer.encode(text, add_special_tokens=plain)
        return Draft(
            text=text,
            images=images,
            prompt=prompt,
            limit=self._limit(request, len(prompt)),
            is_complete=lambda written: self._is_complete(request, written, plain),
            temperature=request.temperature,
            seed=request.sampling_seed,
        )

    def _limit(self, request: Request, used: int) -> int:
        template = str(self._model.tokenizer.chat_template)
        thinks = self._may_grow and not request.prefill and "</think>" in template
        limit, context = request.max_tokens + THINKING_TOKENS * thinks, self._model.context
        if context and used >= context:
            raise RowError(f"the prompt is too long for the model ({used} tokens of {context})")
        return min(limit, context - used) if context else limit

    def _is_complete(self, request: Request, written: list[int], plain: bool) -> bool:
        if written[-1] in self._ends:
            return True
        if plain and NEXT_TURN in self._text(written[-_TOKENS_IN_A_STOP:]):
            return True
        may_close = request.schema and "}" in self._text(written[-1:])
        return bool(may_close) and _starts_with_json(request.prefill + self._text(written))

    def _tokens(self, text: str) -> list[int]:
        return list(self._model.tokenizer.encode(text, add_special_tokens=False))

    def _text(self, tokens: list[int]) -> str:
        return str(self._model.tokenizer.decode(tokens, skip_special_tokens=True))

    async def _finish(self, draft: Draft) -> None:
        self._waiting.append(draft)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        await asyncio.wrap_future(draft.finished)

    async def _work(self) -> None:
        await asyncio.sleep(_GATHERING_SECONDS)
        while self._waiting or self._decoder.active:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._step)

    def _step(self) -> None:
        try:
            with torch.inference_mode():
                self._decoder.step(self._waiting)
        except Exception as error:  # noqa: BLE001 - handed to the askers, who would wait forever.
            advice = " Lower --concurrency." if "memory" in str(error).lower() else ""
            for draft in self._decoder.active:
                draft.finish(A3EError(f"{self.name} failed: {str(error)[:400]}{advice}"))
            self._decoder = self._new_decoder()

    def _new_decoder(self) -> TreeDecoder | PaddedDecoder:
        if not self._model.processor and fits_tree(self._model.network):
            return TreeDecoder(self._model.network)
        return PaddedDecoder(self._model)


def _starts_with_json(text: str) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text)
    except ValueError:
        return False
    return True
