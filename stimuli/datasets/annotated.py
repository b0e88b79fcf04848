"""Reading back the annotation in a row that `annotate` wrote, in any of its formats."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from a3e.errors import A3EError, RowError
from a3e.schema import Annotation, Label

_PREFIX = "annotation."
_ROUNDING = 1e-3
_JSON_CELLS = ("probabilities", "entities", "mapping")


def annotation_in(row: Mapping[str, Any]) -> Annotation | None:
    """None where the row has none. Another tool's annotation needs no more than a `label`."""
    try:
        fields = row["annotation"] if isinstance(row.get("annotation"), dict) else _in_cells(row)
        return _checked({name: v for name, v in fields.items() if v not in (None, "")})
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise RowError(f"annotation.{where} cannot be read: {fault['msg']}") from None
    except (A3EError, ValueError, RecursionError) as error:
        raise RowError(f"the annotation cannot be read: {str(error).rstrip('.')}") from None


def _in_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    """A spreadsheet may have respelt the titles, and written 0,87 for 0.87."""
    named = ((re.sub(r"[\s-]+", "_", name.casefold()), cell) for name, cell in row.items())
    cells = {
        name.removeprefix(_PREFIX): "" if cell is None else str(cell).strip()
        for name, cell in named
        if name.startswith(_PREFIX)
    }
    tidied = {
        "status": cells.get("status", "").casefold(),
        "confidence": cells.get("confidence", "").replace(",", "."),
    }
    return cells | tidied | {name: json.loads(cells.get(name) or "null") for name in _JSON_CELLS}


def _checked(fields: dict[str, Any]) -> Annotation | None:
    if not fields.keys() & {"label", "status"}:
        return None
    fields.setdefault("annotator", "unnamed")
    if "label" not in fields or fields.get("status") == "failed":
        cause = fields.get("error", "the annotation has no label")
        return Annotation(status="failed", annotator=fields["annotator"], error=cause)
    label = Label.parse(str(fields["label"]))
    annotation = Annotation.model_validate(fields | label.judgements._asdict() | {"label": label})
    for chance in (annotation.confidence or 0, *(annotation.probabilities or {}).values()):
        if not 0 <= chance <= 1 + _ROUNDING:
            raise ValueError(f"{chance} is not a probability")
    return annotation
