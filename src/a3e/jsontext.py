"""Text as it is stored, written, hashed and shown."""

import hashlib
import json
import re

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def to_json(value: object) -> str:
    # UTF-8 cannot carry half of a surrogate pair, but its JSON escape survives.
    return _encode(value).encode(errors="backslashreplace").decode()


def digest(*values: object) -> str:
    return hashlib.sha256(to_json(values).encode()).hexdigest()[:32]


def printable(line: str) -> str:
    """Without control characters, by which a story or a reply could steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)
