"""Any LangChain chat model as a replica, so that it samples, fails and pauses as a server does."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from langchain_core import exceptions
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel, SecretStr

from a3e.errors import A3EError
from a3e.jsontext import digest
from a3e.settings import Settings

from .chat import ChatModel, Reply, valid_unicode
from .server.client import Sender, ServerChat
from .server.dialect import LIMITS, PREFILL, SCHEMA, Dialect
from .server.errors import Failure, read_response
from .server.replicas import Body, Replica, without_key

_AZURE_VERSION = "2024-10-21"
_LIMIT_FIELDS = ("max_tokens", "max_output_tokens", "max_new_tokens", "num_predict")
_STATUSES: dict[type[BaseException], int] = {
    exceptions.ModelAuthenticationError: 401,
    exceptions.ModelPermissionDeniedError: 403,
    exceptions.ModelNotFoundError: 404,
    exceptions.ModelRateLimitError: 429,
    exceptions.ContextOverflowError: 413,
    exceptions.ModelInvalidRequestError: 400,
    TypeError: 400,
    ValueError: 400,
    NotImplementedError: 400,
}


class LangChainReplica(Replica):
    """Turns the body of a request into a call of the model, and its exceptions into failures."""

    def __init__(
        self, model: BaseChatModel, name: str, settings: Settings, key_name: str = "its settings"
    ) -> None:
        super().__init__(name, _key_of(model), key_name)
        self._model: Any = model
        self._settings = settings
        llm = getattr(model, "llm", None)
        self._pipeline = llm if hasattr(llm, "pipeline") else None
        # Every chat model has `invoke`; some lack `ainvoke`, or tie it to the caller's event loop.
        # One pipeline and its tokenizer cannot serve two threads.
        self._threads = ThreadPoolExecutor(1 if self._pipeline else settings.concurrency)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _send(self, body: Body, seconds: float) -> Reply | Failure:
        call = self._threads.submit(copy_context().run, self._call, body)
        try:
            # A pipeline's requests wait in line for as long as it takes.
            return await asyncio.wait_for(
                asyncio.wrap_future(call), None if self._pipeline else seconds
            )
        except TimeoutError:
            return Failure(0, f"no answer within {seconds:g} s", timed_out=True)

    def _call(self, body: Body) -> Reply | Failure:
        fields = {name: value for name, value in body.items() if name not in ("model", "stop")}
        messages = fields.pop("messages", None) or fields.pop("prompt")
        sampling = self._sampling(fields)
        try:
            return _reply(self._invoke(messages, sampling, fields), self.key)
        except exceptions.ModelRefusalError as error:
            return Reply(text="", refusal=str(error))
        except Exception as error:  # noqa: BLE001 - integrations raise what they like.
            return _failure(error, self.key)

    def _sampling(self, fields: Body) -> Body:
        """Take out the sampling fields. What the user gave the model beats only our defaults."""
        limit = fields.pop(LIMITS[0], None) or fields.pop(LIMITS[1], None)
        sampling = {name: fields.pop(name, None) for name in ("temperature", "seed")}
        own = _own_settings(self._model)
        if self._settings.temperature is None and not sampling["temperature"]:
            sampling["temperature"] = None if "temperature" in own else sampling["temperature"]
        if self._settings.max_tokens or not own & {*_LIMIT_FIELDS}:
            sampling["max_tokens"] = limit
        return {name: value for name, value in sampling.items() if value is not None}

    def _invoke(self, messages: Any, sampling: Body, fields: Body) -> Any:
        model = self._model
        if self._pipeline:
            options = {"max_new_tokens": sampling["max_tokens"]} if "max_tokens" in sampling else {}
            if (temperature := sampling.get("temperature")) is not None:
                options |= {"do_sample": bool(temperature), "temperature": temperature or None}
            # A pipeline would repeat the prompt, whose stories could pass for a reply.
            return model.invoke(messages, skip_prompt=True, pipeline_kwargs=options)
        if _speaks_openai(model):
            extra = (getattr(model, "extra_body", None) or {}) | fields
            return model.invoke(messages, **sampling, **({"extra_body": extra} if extra else {}))
        limits = dict.fromkeys(_LIMIT_FIELDS if "max_tokens" in sampling else ())
        sampling |= dict.fromkeys(limits, sampling["max_tokens"])
        known = {name: sampling[name] for name in sampling.keys() & type(model).model_fields}
        model, schema = model.model_copy(update=known), fields.pop(SCHEMA, None)
        if schema and not fields:
            with suppress(NotImplementedError):
                form = schema["json_schema"]["schema"]
                return model.with_structured_output(form, include_raw=True).invoke(messages)["raw"]
        return model.invoke(messages, **fields)


def langchain_chat(model: object, settings: Settings) -> ChatModel:
    """The user's own LangChain model."""
    if not isinstance(model, BaseChatModel):
        raise A3EError(f"model must be a name or a LangChain chat model, not {type(model)}.")
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    name = next((name for name in names if isinstance(name, str)), type(model).__name__)
    _check_options(model, name, settings)
    address = getattr(getattr(model, "root_client", None), "base_url", None)
    parameters = digest(_plain(model.asdict()), _plain(model), address)
    identity = {"name": name, "class": type(model).__name__, "settings": parameters}
    return _chat(LangChainReplica(model, name, settings), identity, settings)


def azure_chat(deployment: str, settings: Settings) -> ChatModel:
    """A deployment on Azure OpenAI. As elsewhere, --base-url gets only the key that is for it."""
    import openai
    from langchain_openai import AzureChatOpenAI

    urls = settings.base_urls or tuple(filter(None, [os.environ.get("AZURE_OPENAI_ENDPOINT")]))
    if len(urls) != 1:
        raise A3EError(f"Set AZURE_OPENAI_ENDPOINT, or one --base-url, to use azure:{deployment}.")
    key_name = settings.key_variable if settings.base_urls else "AZURE_OPENAI_API_KEY"
    key = (settings.api_key or os.environ.get(key_name) or "").strip()
    token = None if settings.base_urls else os.environ.get("AZURE_OPENAI_AD_TOKEN")
    if not (key or token):
        raise A3EError(f"Set {key_name} to use azure:{deployment}.")
    options: Body = {"api_key": key or None, "azure_ad_token": token, "base_url": None}
    model = AzureChatOpenAI(
        azure_endpoint=urls[0],
        azure_deployment=deployment,
        api_version=os.environ.get("OPENAI_API_VERSION") or _AZURE_VERSION,
        use_responses_api=False,
        max_retries=0,
        timeout=settings.timeout,
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
        **options,
    )
    identity = {"name": deployment, "address": urls[0].rstrip("/")}
    return _chat(LangChainReplica(model, urls[0], settings, key_name), identity, settings)


def hugging_face_chat(name: str, settings: Settings) -> ChatModel:
    """A model on Hugging Face's inference providers, or at HF_INFERENCE_ENDPOINT."""
    from huggingface_hub import get_token
    from langchain_huggingface import ChatHuggingFace, HuggingFaceEndpoint

    url, token = os.environ.get("HF_INFERENCE_ENDPOINT"), settings.api_key or get_token()
    if not (url or token):
        raise A3EError(f"Set HF_TOKEN to use hf:{name}.")
    llm = HuggingFaceEndpoint(
        model=url or name, huggingfacehub_api_token=token, timeout=int(settings.timeout) + 1
    )
    model = ChatHuggingFace(llm=llm).model_copy(update={"model_id": name})
    # The wrapper's own temperature and limit would be sent wherever ours are left out.
    model.temperature = model.max_tokens = None
    identity = {"name": name, "address": url or "huggingface.co"}
    replica = LangChainReplica(model, identity["address"], settings, "HF_TOKEN")
    return _chat(replica, identity, settings)


def _chat(replica: Replica, identity: dict[str, Any], settings: Settings) -> ChatModel:
    dialect = Dialect(identity["name"]).without(PREFILL)
    return ServerChat(Sender([replica], dialect, settings), identity, settings)


def _check_options(model: BaseChatModel, name: str, settings: Settings) -> None:
    """Refuse what the model would ignore: votes that cannot differ would look certain."""
    samples = settings.votes > 1 or settings.temperature is not None
    if samples and "temperature" not in type(model).model_fields:
        raise A3EError(f"{name} has no temperature, which votes and temperature need.")
    is_pipeline = hasattr(getattr(model, "llm", None), "pipeline")
    if settings.thinking is not None and not _speaks_openai(model):
        raise A3EError(f"Set thinking on {name} itself; a3e cannot switch it there.")
    if settings.extra_body and is_pipeline:
        raise A3EError(f"{name} is a pipeline, which takes no extra_body.")


def _speaks_openai(model: object) -> bool:
    """ChatOpenAI, its subclasses and Hugging Face's endpoints pass `extra_body` on as it is."""
    return hasattr(model, "root_client") or hasattr(getattr(model, "llm", None), "endpoint_url")


def _own_settings(model: Any) -> set[str]:
    """The names of the settings that the user gave the model, or the LLM that it wraps."""
    owner = getattr(model, "llm", model)
    given = {name for name in owner.model_fields_set if getattr(owner, name, None) is not None}
    return given.union(getattr(owner, "pipeline_kwargs", None) or ())


def _plain(value: object) -> object:
    """A model's settings, without its clients and keys."""
    if isinstance(value, BaseModel | dict):
        hidden = ("metadata", "profile", "_token", "_key")
        return {k: _plain(v) for k, v in dict(value).items() if not str(k).endswith(hidden)}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value if isinstance(value, str | int | float) else None


def _key_of(model: BaseChatModel) -> str | None:
    keys = (each.get_secret_value() for each in vars(model).values() if isinstance(each, SecretStr))
    return next(keys, getattr(getattr(model, "llm", None), "huggingfacehub_api_token", None))


def _reply(message: AIMessage, key: str | None) -> Reply:
    metadata, usage, extra = (
        message.response_metadata,
        message.usage_metadata,
        message.additional_kwargs,
    )
    endings = (metadata.get(name) for name in ("finish_reason", "stop_reason", "done_reason"))
    ending = str(next(filter(None, endings), "")).lower()
    # Some integrations hold a model to a schema by making it call a tool.
    text = json.dumps(message.tool_calls[0]["args"]) if message.tool_calls else str(message.text)
    thoughts = (block.get("reasoning") for block in message.content_blocks)
    filtered = ending in ("content_filter", "refusal", "safety")
    return Reply(
        text=without_key(valid_unicode(text), key, in_error=False),
        cut_off=ending in ("length", "max_tokens"),
        reasoning="".join(map(str, filter(None, thoughts))) or None,
        refusal=extra.get("refusal") or (ending if filtered else None),
        model=metadata.get("model_name"),
        prompt_tokens=usage["input_tokens"] if usage else None,
        completion_tokens=usage["output_tokens"] if usage else None,
    )


def _failure(error: Exception, key: str | None) -> Reply | Failure:
    response: Any = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    if isinstance(status, int) and hasattr(response, "text"):
        text = without_key(response.text, key, in_error=True)
        return read_response(status, text, response.headers.get("Retry-After"))
    if error.args and isinstance(error.args[0], dict):  # An error that came with status 200.
        text = without_key(json.dumps({"error": error.args[0]}, default=str), key, in_error=True)
        return read_response(200, text)
    if not isinstance(status, int):
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 0)
    said = without_key(f"{type(error).__name__}: {error}", key, in_error=True)
    return Failure(status, " ".join(said.split())[:300])
