"""Splitting a story into the sentences that get numbered and mapped."""

import sentencex

from a3e.errors import RowError

MAX_SENTENCES = 500


def split_sentences(story: str) -> list[str]:
    # The English rules know abbreviations, and end sentences at every script's full stop.
    sentences = [text for piece in sentencex.segment("en", story) if (text := piece.strip())]
    if len(sentences) > MAX_SENTENCES:
        raise RowError(f"a story has {len(sentences):,} sentences; the limit is {MAX_SENTENCES}")
    return sentences
