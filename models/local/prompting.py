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
    return request.plain or not (model.processor or model.tokenizer).chat_template


def prompt_text(model: Loaded, request: Request) -> str:
    if is_plain(model, request):
        return request.transcript
    start = [{"role": "assistant", "content": request.prefill}] if request.prefill else []
    try:
        return _templated(model, request.messages + start)
    except TemplateError:
        try:
            return _templated(model, _without_system(request.messages) + start)
        except TemplateError as error:
            raise A3EError(f"The model's chat template refuses the prompt: {error}") from error


def images_in(request: Request) -> list[Image.Image]:
    parts = (part for message in request.messages for part in _parts(message))
    addresses = (part["image_url"]["url"] for part in parts if part["type"] == "image_url")
    contents = (base64.b64decode(address.partition("base64,")[2]) for address in addresses)
    return [Image.open(io.BytesIO(content)).convert("RGB") for content in contents]


def _templated(model: Loaded, messages: list[Message]) -> str:
    continues = messages[-1]["role"] == "assistant"
    if model.processor:
        messages = [message | {"content": _with_image_slots(message)} for message in messages]
    text: str = (model.processor or model.tokenizer).apply_chat_template(
        messages,
        tokenize=False,
        add_generation_prompt=not continues,
        continue_final_message=continues,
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
