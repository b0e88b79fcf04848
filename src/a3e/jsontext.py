"""Text as it is stored, written, hashed and shown."""

import hashlib
import json
import re
import unicodedata

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def to_json(value: object) -> str:
    # UTF-8 cannot carry half of a surrogate pair, but its JSON escape survives.
    return _encode(value).encode(errors="backslashreplace").decode()


def digest(*values: object) -> str:
    return hashlib.sha256(to_json(values).encode()).hexdigest()[:32]


def evened(text: str) -> str:
    """With single spaces and composed accents, so that text which reads the same is equal."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def keyword(text: object) -> str:
    """A fixed word as it is compared: its letters and digits, in any case and width."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(text)).casefold()))


def printable(line: str) -> str:
    """Without control characters, by which a story or a reply could steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", line)
