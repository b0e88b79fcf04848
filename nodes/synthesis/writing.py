"""Have the generator write a target story, or rewrite one that missed."""

import json
import re
import zlib
from contextlib import suppress

from a3e.errors import InvalidReplyError, RowError
from a3e.models.model import Model
from a3e.prompts import Prompt
from a3e.schema import Item, Label, clean_story

_PREAMBLE = re.compile(r"\A(#.*|\*\*.*\*\*|.{0,120}[:：]\**)\s*\n|\A(Target|Story):")


async def write_target(job: Item, model: Model, prompt: Prompt) -> Item:
    """The generator is told what must match but no label, which it might echo to the annotator."""
    base, attempts = job["base"], job.get("attempts", [])
    question = prompt.render(
        base=base,
        wanted=Label(job["wanted"]).judgements,
        variety=zlib.crc32(f"{job['wanted']} {base}".encode()) + job["take"] + model.settings.seed,
        last=attempts[-1] if attempts else None,
    )
    # A sample of its own keeps a round from replaying the stored reply of an earlier one.
    sample = zlib.crc32(f"{job['take']} {len(attempts)}".encode())
    request = model.request(question, max_tokens=200 + len(base.encode()) // 2, sample=sample)
    return {"target": await model.ask_text(request, read_story)}


def read_story(answer: str) -> str:
    """The story without the heading, lead-in or quotes that models put around one."""
    story = _PREAMBLE.sub("", answer).strip()
    if story.startswith('"'):
        with suppress(ValueError):
            story = json.loads(story, strict=False)
    try:
        return clean_story(story, "new")
    except RowError as error:
        raise InvalidReplyError(str(error)) from None
