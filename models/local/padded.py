"""Decoding a padded batch with `generate`, which suits every architecture, vision included."""

import hashlib
from collections import deque
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch

from .generation import Generation
from .loading import Loaded

_BATCH_SIZE = 8
_IMAGES_REMEMBERED = 64


class PaddedDecoder:
    """Finishes a few generations a step."""

    def __init__(self, model: Loaded) -> None:
        self.active: list[Generation] = []
        # Padding changes a tokenizer's state, and the original is in use on another thread.
        tokenizer, processor = deepcopy((model.tokenizer, model.processor))
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        if processor:
            processor.tokenizer = tokenizer
        self._model = replace(model, tokenizer=tokenizer, processor=processor)

    def step(self, waiting: deque[Generation]) -> None:
        """Finish one batch. A processor takes images for all of its prompts or for none."""
        self.active = [waiting.popleft()]
        while waiting and len(self.active) < _BATCH_SIZE:
            if len(waiting[0].images) != len(self.active[0].images):
                break
            self.active.append(waiting.popleft())
        network, inputs = self._model.network, self._inputs()
        for generation, tokens, real in zip(
            self.active, inputs.input_ids, inputs.attention_mask, strict=True
        ):
            generation.prompt = tokens[real.bool()].tolist()  # Only now do pictures count in full.
        network.generate(
            **inputs.to(network.device),
            max_new_tokens=max(generation.limit for generation in self.active),
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            logits_processor=[self._let_each_choose],
            stopping_criteria=[self._are_finished],
            eos_token_id=None,
            pad_token_id=self._model.tokenizer.pad_token_id,
        )
        self.active = []

    def _inputs(self) -> Any:
        processor, generations = self._model.processor, self.active
        if not (processor and generations[0].images):
            prompts = {"input_ids": [generation.prompt for generation in generations]}
            return self._model.tokenizer.pad(prompts, return_tensors="pt")
        # Tiling helps with fine print. On simple pictures it only multiplies the work by 17.
        tiles = hasattr(processor.image_processor, "do_image_splitting")
        return processor(
            text=[generation.text for generation in generations],
            images=[generation.images for generation in generations],
            padding=True,
            add_special_tokens=False,
            return_tensors="pt",
            **({"do_image_splitting": False} if tiles else {}),
        )

    def _let_each_choose(self, tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        chosen = [
            0 if generation.finished.done() else generation.advance(row)
            for generation, row in zip(self.active, logits, strict=True)
        ]
        only = torch.tensor(chosen, device=logits.device)[:, None]
        return torch.full_like(logits, -torch.inf).scatter(1, only, 0.0)

    def _are_finished(self, tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return torch.tensor(
            [generation.finished.done() for generation in self.active], device=tokens.device
        )


def remember_images(network: Any) -> None:
    """Encode each distinct picture once, where the encoder takes pictures one to a row."""
    if network.config.model_type not in ("idefics3", "smolvlm"):
        return
    encoder = network.model.vision_model
    encode, seen = encoder.forward, dict[bytes, Any]()

    def encode_one(pixels: torch.Tensor, mask: torch.Tensor) -> Any:
        content = pixels.float().cpu().numpy().tobytes() + mask.cpu().numpy().tobytes()
        key = hashlib.sha256(content).digest()
        seen[key] = seen.pop(key, None) or encode(pixels[None], mask[None])
        if len(seen) > _IMAGES_REMEMBERED:
            del seen[next(iter(seen))]
        return seen[key]

    def forward(pixel_values: torch.Tensor, patch_attention_mask: torch.Tensor, **_: object) -> Any:
        parts = list(map(encode_one, pixel_values, patch_attention_mask))
        states = torch.cat([part.last_hidden_state for part in parts])
        return type(parts[0])(last_hidden_state=states)

    encoder.forward = forward
