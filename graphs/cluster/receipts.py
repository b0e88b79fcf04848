"""The record beside each finished shard, which stands in for a database."""

from pydantic import BaseModel

from a3e import store
from a3e.errors import A3EError
from a3e.jsontext import to_json
from a3e.schema import Item

from .files import ShardFile


class Receipt(BaseModel):
    """Written after a shard's output. It says what that was made from, and what it holds."""

    annotator: str
    fingerprint: str
    recipe: Item
    input_digest: str | None
    columns: tuple[tuple[str, ...], ...]
    output_digest: str | None = None
    labels: dict[str, int] = {}
    need_review: int = 0
    failed: int = 0
    first_error: str | None = None
    renamed: list[str] = []
    usage: dict[str, int] = {}

    def count(self, result: Item) -> None:
        if result["label"]:
            self.labels[result["label"]] = self.labels.get(result["label"], 0) + 1
        self.need_review += result["needs_review"]
        self.failed += result["status"] == "failed"
        self.first_error = self.first_error or result["error"]


def sign_for(shard: ShardFile, receipt: Receipt) -> None:
    receipt.output_digest = store.file_digest(shard.output)
    with store.replacing(shard.receipt) as draft:
        draft.write_text(to_json(receipt.model_dump()), "utf-8")


def valid_receipt(shard: ShardFile, ours: Receipt) -> Receipt | None:
    try:
        theirs = Receipt.model_validate_json(shard.receipt.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not shard.output.exists():
        return None
    if (theirs.fingerprint, theirs.columns) != (ours.fingerprint, ours.columns):
        raise A3EError(
            f"{shard.output} was made with another model or other settings ({theirs.annotator}). "
            "Choose another folder with -o, or add --fresh to replace it."
        )
    # Annotations are matched to rows by position, so an edited output is of no use.
    now = (ours.input_digest, store.file_digest(shard.output))
    return theirs if (theirs.input_digest, theirs.output_digest) == now else None
