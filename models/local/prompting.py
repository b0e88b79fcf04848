"""Turning a request into the text and images that a model in this process reads."""

import base64
import io
from typing import Any

from jinja2 import TemplateError
from PIL import Image

from a3e.errors import A3EError

from ..chat import Message, Request
from .loading import Loaded


def is_plain(model: Loaded, request: Request) -> bool:
    """Whether the model gets running text instead of a chat."""
    return request.plain or not model.template


def template_options(request: Request) -> dict[str, Any]:
    """Thinking is off unless asked for, because in process it takes many minutes a pair."""
    own = (request.extra_body or {}).get("chat_template_kwargs") or {}
    return {"enable_thinking": bool(request.thinking), **own}


def prompt_text(model: Loaded, request: Request) -> str:
    """The request in the model's chat template, up to where its answer goes on."""
    if is_plain(model, request):
        return request.transcript
    options = template_options(request)
    start = [{"role": "assistant", "content": request.prefill}] if request.prefill else []
    try:
        return _templated(model, request.messages + start, options)
    except TemplateError:
        try:
            return _templated(model, _without_system(request.messages) + start, options)
        except TemplateError as error:
            raise A3EError(f"The model's chat template refuses the prompt: {error}") from error


def images_in(request: Request) -> list[Image.Image]:
    """The request's pictures, in order."""
    parts = (part for message in request.messages for part in _parts(message))
    addresses = (part["image_url"]["url"] for part in parts if part["type"] == "image_url")
    contents = (base64.b64decode(address.partition("base64,")[2]) for address in addresses)
    return [Image.open(io.BytesIO(content)).convert("RGB") for content in contents]


def _templated(model: Loaded, messages: list[Message], options: dict[str, Any]) -> str:
    continues = messages[-1]["role"] == "assistant"
    if model.processor:
        messages = [message | {"content": _with_image_slots(message)} for message in messages]
    text: str = (model.processor or model.tokenizer).apply_chat_template(
        messages,
        tokenize=False,
        add_generation_prompt=not continues,
        continue_final_message=continues,
        **options,
    )
    return text


def _parts(message: Message) -> list[dict[str, Any]]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _with_image_slots(message: Message) -> list[dict[str, Any]]:
    return [part if part["type"] == "text" else {"type": "image"} for part in _parts(message)]


def _without_system(messages: list[Message]) -> list[Message]:
    """Some templates have no system role; its text then opens the first question."""
    if len(messages) < 2 or messages[0]["role"] != "system":
        return messages
    system, first, *rest = messages
    opening, content = f"{system['content']}\n\n", first["content"]
    if isinstance(content, str):
        return [first | {"content": opening + content}, *rest]
    return [first | {"content": [{"type": "text", "text": opening}, *content]}, *rest]
