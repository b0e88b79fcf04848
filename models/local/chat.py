"""A Hugging Face chat, base or vision model in this process, answering requests in batches.

ChatHuggingFace is not used: it runs one prompt at a time, and passes on neither images, nor a
started answer, nor token probabilities.
"""

import asyncio
import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Self

import llguidance.hf
import torch
from llguidance import LLMatcher, LLTokenizer

from a3e.errors import A3EError, RowError
from a3e.settings import Settings

from ..chat import NEXT_TURN, THINKING_TOKENS, ChatModel, Reply, Request
from .generation import Generation
from .linear import drop_weights
from .loading import Loaded, load
from .padded import PaddedDecoder, remember_images
from .prompting import images_in, is_plain, prompt_text, template_options
from .tree import TreeDecoder, fits_tree

log = logging.getLogger("a3e")

_GATHERING_SECONDS = 0.02
_AS_WRITTEN: dict[str, Any] = {"clean_up_tokenization_spaces": False}
_TOKENS_IN_A_STOP = 8
_THINKS = "</think>"
_SAMPLING_FIELDS = ("top_p", "top_k")
# With free whitespace, a small model pads its reply up to the token limit.
_ONE_LINE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class LocalChat(ChatModel):
    """Gathers the requests in flight, and decodes them together on one thread."""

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
        self._waiting: deque[Generation] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None
        self._decoder = self._new_decoder()
        remember_images(model.network)

    @classmethod
    async def load(cls, name: str, settings: Settings) -> Self:
        """Load a model by its name on Hugging Face, or from a folder."""
        _check_options(settings)
        log.warning("Loading %s into this process.", name)
        model = await asyncio.to_thread(load, name)
        if settings.thinking and _THINKS not in model.template:
            raise A3EError(f"{name} has no thinking mode in its chat template; drop --thinking.")
        return cls(name, model, settings)

    async def complete(self, request: Request) -> Reply:
        if request.candidates:
            return await self._weigh(request)
        generation = self._generation(request)
        await self._finish(generation)
        if generation.schema and generation.schema.is_error():
            raise RowError(f"its schema cannot be enforced: {generation.schema.get_error()[:300]}")
        text = self._text(generation.written[generation.thought :])
        return Reply(
            text=text.partition(NEXT_TURN)[0] if is_plain(self._model, request) else text,
            reasoning=self._text(generation.written[: generation.thought]) or None,
            cut_off=not generation.is_complete,
            prompt_tokens=len(generation.prompt),
            completion_tokens=len(generation.written),
        )

    def adopt(self, stored: dict[str, Any]) -> None:
        """A run that was started in float32 goes on in it."""
        if stored.get("dtype") == str(torch.float32):
            self._model.network.float()
            self.identity = self.identity | {"dtype": stored["dtype"]}
        super().adopt(stored)

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()
        for generation in [*self._waiting, *self._decoder.active]:
            generation.finished.cancel()
        # Frees the weights for the next model, once the step in progress has ended.
        self._thread.submit(drop_weights, self._model.network)

    async def _weigh(self, request: Request) -> Reply:
        start = self._generation(request)
        generations = [self._forcing(start, candidate) for candidate in request.candidates]
        await asyncio.gather(*map(self._finish, generations))
        probabilities = [generation.probability for generation in generations]
        return Reply(
            text="",
            probabilities=probabilities,
            prompt_tokens=len(start.prompt),
            completion_tokens=0,
        )

    def _forcing(self, start: Generation, candidate: str) -> Generation:
        # Encoded alone, a candidate could be split otherwise than in running text.
        before, after = self._tokens(start.text), self._tokens(start.text + candidate)
        forced = after[len(before) :] if after[: len(before)] == before else self._tokens(candidate)
        return Generation(
            text=start.text,
            images=start.images,
            prompt=start.prompt,
            forced=forced,
            limit=len(forced),
            has_ended=lambda _: False,
        )

    def _generation(self, request: Request) -> Generation:
        images, plain = images_in(request), is_plain(self._model, request)
        if images and (plain or not self._model.processor):
            raise RowError(f"{self.name} takes no images; choose a vision chat model")
        text = prompt_text(self._model, request)
        thinks = self._thinks(request, text)
        # A chat template writes the special tokens itself.
        prompt = self._model.tokenizer.encode(text, add_special_tokens=plain)
        return Generation(
            text=text,
            images=images,
            prompt=prompt,
            limit=self._limit(request, len(prompt), thinks),
            has_ended=lambda written: self._has_ended(written, plain),
            schema=self._matcher(request.schema) if request.schema else None,
            ends_thinking=self._ends_thinking if thinks else None,
            temperature=request.temperature,
            seed=request.sampling_seed,
            **{k: v for k, v in (request.extra_body or {}).items() if k in _SAMPLING_FIELDS},
        )

    def _thinks(self, request: Request, prompt: str) -> bool:
        """Whether the answer starts with thinking, because it is on or the template opens it."""
        if request.prefill or is_plain(self._model, request):
            return False
        is_on = template_options(request)["enable_thinking"] and _THINKS in self._model.template
        return bool(is_on) or prompt.rstrip().endswith("<think>")

    def _limit(self, request: Request, used: int, thinks: bool) -> int:
        # Without a schema to stop it, a model may think though it was not asked to.
        template = self._model.template
        unbidden = _THINKS in template and "enable_thinking" not in template and not request.schema
        room = self._may_grow and not request.prefill and (thinks or unbidden)
        limit, context = request.max_tokens + THINKING_TOKENS * room, self._model.context
        if context and used >= context:
            raise RowError(f"the prompt is too long for the model ({used} tokens of {context})")
        return min(limit, context - used) if context else limit

    def _has_ended(self, written: list[int], plain: bool) -> bool:
        if written[-1] in self._ends:
            return True
        return plain and NEXT_TURN in self._text(written[-_TOKENS_IN_A_STOP:])

    def _ends_thinking(self, written: list[int]) -> bool:
        return _THINKS in self._model.tokenizer.decode(written[-_TOKENS_IN_A_STOP:], **_AS_WRITTEN)

    def _matcher(self, schema: dict[str, Any]) -> LLMatcher:
        grammar = LLMatcher.grammar_from_json_schema(schema, defaults=_ONE_LINE)
        return LLMatcher(self._vocabulary, grammar, log_level=0)

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        tokenizer = self._model.tokenizer
        size = max(len(tokenizer), self._model.network.config.get_text_config().vocab_size)
        try:
            return llguidance.hf.from_tokenizer(tokenizer, size, sorted(self._ends))
        except ValueError as error:
            raise A3EError(f"{self.name} cannot be held to a schema here: {error}") from error

    def _tokens(self, text: str) -> list[int]:
        return list(self._model.tokenizer.encode(text, add_special_tokens=False))

    def _text(self, tokens: list[int]) -> str:
        return str(self._model.tokenizer.decode(tokens, skip_special_tokens=True, **_AS_WRITTEN))

    async def _finish(self, generation: Generation) -> None:
        self._waiting.append(generation)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        await asyncio.wrap_future(generation.finished)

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
            for generation in self._decoder.active:
                generation.finish(A3EError(f"{self.name} failed: {str(error)[:400]}{advice}"))
            self._decoder = self._new_decoder()

    def _new_decoder(self) -> TreeDecoder | PaddedDecoder:
        if not self._model.processor and fits_tree(self._model.network):
            return TreeDecoder(self._model.network)
        return PaddedDecoder(self._model)


def _check_options(settings: Settings) -> None:
    known = ("chat_template_kwargs", *_SAMPLING_FIELDS)
    if unknown := sorted((settings.extra_body or {}).keys() - {*known}):
        raise A3EError(f"In process, --extra-body takes {', '.join(known)}; not {unknown[0]}.")
