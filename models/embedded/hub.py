"""The public checkpoints that the embedded model is built on."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer

from a3e.errors import A3EError


class Checkpoint(NamedTuple):
    name: str
    revision: str

    def file(self, filename: str) -> Path:
        """A cached file is used without asking the hub."""
        cached = try_to_load_from_cache(self.name, filename, revision=self.revision)
        try:
            path = cached if isinstance(cached, str) else self._download(filename)
        except Exception as error:  # The hub's HTTP client has error types of its own.
            raise A3EError(
                f"Cannot download {self.name}, which the embedded model needs once: {error}\n"
                "Go online, or point HF_HOME at a copy of another machine's Hugging Face cache."
            ) from error
        return Path(path)

    def _download(self, filename: str) -> str:
        return str(hf_hub_download(self.name, filename, revision=self.revision))

    def config(self) -> dict[str, Any]:
        return dict(json.loads(self.file("config.json").read_bytes()))

    def tokenizer(self) -> Tokenizer:
        """One that never cuts or pads, and reads a "[SEP]" in a story as plain text."""
        tokenizer: Tokenizer = Tokenizer.from_file(str(self.file("tokenizer.json")))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        return tokenizer


ENGLISH = Checkpoint(
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli", "6f5cf0a2b59cabb106aca4c287eed12e357e90eb"
)
MULTILINGUAL = Checkpoint(
    "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli", "8adb042d524ecd5c26d3e3ba0e3fbcf7e2d0864c"
)
BASES = {"english": ENGLISH, "multilingual": MULTILINGUAL}
