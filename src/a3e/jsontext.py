"""JSON as it is stored, written and hashed."""

import hashlib
import json

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def to_json(value: object) -> str:
    # UTF-8 cannot carry half of a surrogate pair, but its JSON escape survives.
    return _encode(value).encode(errors="backslashreplace").decode()


def digest(*values: object) -> str:
    return hashlib.sha256(to_json(values).encode()).hexdigest()[:32]
