"""Any LangChain chat model, behind the same interface as a server."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from langchain_core.language_models import BaseChatModel

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest
from a3e.settings import Settings

from .chat import ChatModel, Reply, Request


class LangChainChat(ChatModel):
    """The model keeps its own temperature, token limit and retries."""

    def __init__(self, model: object, settings: Settings) -> None:
        if not isinstance(model, BaseChatModel):
            raise A3EError(f"model must be a name or a LangChain chat model, not {type(model)}.")
        self._model = model
        names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
        self.name = next((name for name in names if isinstance(name, str)), type(model).__name__)
        # ChatHuggingFace leaves its settings to the pipeline that it wraps.
        wrapped = getattr(model, "llm", None)
        parameters = digest(model._get_llm_string(), getattr(wrapped, "_identifying_params", None))
        self.identity = {"name": self.name, "class": type(model).__name__, "settings": parameters}
        # Every chat model has `invoke`; some lack `ainvoke`, or tie it to the caller's event loop.
        # One pipeline and its tokenizer cannot serve two threads.
        self._threads = ThreadPoolExecutor(
            1 if hasattr(wrapped, "pipeline") else settings.concurrency
        )

    async def complete(self, request: Request) -> Reply:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._threads, copy_context().run, self._ask, request)
        except Exception as error:
            if (status := getattr(error, "status_code", None)) in (401, 403, 404):
                raise A3EError(f"{self.name} refused the key or model name ({status}).") from error
            raise RowError(f"{self.name} raised {type(error).__name__}: {error}") from error

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _ask(self, request: Request) -> Reply:
        # A text-generation pipeline repeats the prompt, whose stories could pass for a reply.
        echoes = hasattr(getattr(self._model, "llm", None), "pipeline")
        invoke = self._model.bind(skip_prompt=True).invoke if echoes else self._model.invoke
        message = invoke(request.messages)
        metadata, usage = message.response_metadata, message.usage_metadata
        ending = metadata.get("finish_reason") or metadata.get("stop_reason")
        return Reply(
            text=str(message.text),
            cut_off=str(ending).lower() in ("length", "max_tokens"),
            prompt_tokens=usage["input_tokens"] if usage else None,
            completion_tokens=usage["output_tokens"] if usage else None,
        )
