"""The labels in a row: its gold, and the annotation that `annotate` wrote."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from a3e.errors import A3EError, RowError
from a3e.jsontext import keyword
from a3e.schema import Annotation, Judgements, Label

from .records import find_column, value_in

Gold = Label | bool
"""One of the six labels, or only whether the pair is an analogy."""

GOLD_NAMES = ("ground_truth", "gold", "gold_label", "label", "is_analogy")
ANALOGY, NO_ANALOGY = "Analogy", "Not analogy"
"""How yes and no are shown and published."""
LABEL_SOURCE = "label_source"
"""The column in which `dataset` says where a label came from: `model` or `input`."""
_YES_OR_NO = dict.fromkeys(("true", "yes", "y", "1", "1.0", "analogy"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "0.0", "not analogy"), False
)
_PREFIX = "annotation."
_ROUNDING = 1e-3
_EVIDENCE = ("entities", "mapping")
_JSON_CELLS = ("probabilities", *_EVIDENCE)


def parse_gold(value: object, at_least: float | None = None) -> Gold | None:
    """None for a blank. With `at_least`, a number is yes or no by whether it reaches that."""
    text = "" if value is None else unicodedata.normalize("NFKC", str(value)).strip()
    if text.casefold() in ("", "nan", "na", "n/a", "#n/a", "null"):
        return None
    if at_least is not None and text.casefold() not in ("true", "false"):
        try:  # A decimal comma is read, but 1,234 could be either of two numbers.
            return float(re.sub(r",(?!\d{3}$)", ".", text)) >= at_least
        except ValueError:
            raise RowError(
                f"{text[:60]!r} is not a plain number, which --gold-at-least needs"
            ) from None
    if text.casefold() in _YES_OR_NO:
        return _YES_OR_NO[text.casefold()]
    if isinstance(value, str):
        with suppress(A3EError):
            return Label.parse(text)
    advice = " (for a count, see --gold-at-least)" * text.replace(".", "").isdigit()
    raise RowError(
        f"{text[:60]!r} is neither yes nor no, nor one of the labels {', '.join(Label)}{advice}"
    )


def annotation_in(row: Mapping[str, Any], *, evidence: bool = True) -> Annotation | None:
    """None where the row has none. Another tool's annotation needs no more than a `label`.

    Without `evidence` its entities and mapping are not read.
    """
    try:
        fields = _fields_in(row, left_out=() if evidence else _EVIDENCE)
        return _checked({name: v for name, v in fields.items() if v not in (None, "")})
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise RowError(f"annotation.{where} cannot be read: {fault['msg']}") from None
    except (A3EError, ValueError, RecursionError) as error:
        raise RowError(f"the annotation cannot be read: {str(error).rstrip('.')}") from None


def has_model_label(row: Mapping[str, Any]) -> bool:
    """Whether the column that would be taken for gold is a `label` that a model filled."""
    is_ours = ("wanted" in row and "origin" in row) or row.get(LABEL_SOURCE) == "model"
    return is_ours and find_column(row, *GOLD_NAMES) == "label"


class RowLabel(NamedTuple):
    label: Gold | None
    is_gold: bool
    """Whether the input or a person gave it, and not a model."""
    annotation: Annotation | None
    """As the model gave it, before any edit of its label."""


def label_in(row: Mapping[str, Any], cell: Gold | None, *, is_named: bool) -> RowLabel:
    """The label to learn from or publish: the gold column's, a correction, or else a model's.

    `cell` is the gold column's value, and `is_named` says that the user chose that column.
    """
    annotation, edited = annotation_in(row), None
    judged = _judged_label(row) if annotation and annotation.label else None
    if annotation and judged and judged != annotation.label:
        edited = annotation.label
        annotation = annotation.model_copy(update=judged.judgements._asdict() | {"label": judged})
    own: Gold | None = annotation.label if annotation else None
    if not is_named and has_model_label(row):
        # The row may have been annotated again since a model filled its `label`.
        made = (own, value_in(row, "input_annotation.label"), row.get("wanted"))
        is_summed_up = LABEL_SOURCE in row and isinstance(own, Label) and cell is own.is_analogy
        if not annotation or cell in made or is_summed_up:
            own, cell = (own if annotation else cell), None
    gold = edited if cell is None else cell
    return RowLabel(own if gold is None else gold, gold is not None, annotation)


def _judged_label(row: Mapping[str, Any]) -> Label | None:
    """The label that follows from a readable annotation's three judgements, if it has them."""
    fields = _fields_in(row, left_out=_EVIDENCE)
    found = [_YES_OR_NO.get(str(fields.get(name)).casefold()) for name in Judgements._fields]
    return None if None in found else Label.from_judgements(*map(bool, found))


def _fields_in(row: Mapping[str, Any], left_out: tuple[str, ...]) -> dict[str, Any]:
    if isinstance(nested := row.get("annotation"), dict):
        return nested | dict.fromkeys(left_out)
    # A spreadsheet may have respelt the titles, and written 0,87 for 0.87.
    named = ((re.sub(r"[\s-]+", "_", name.casefold()), cell) for name, cell in row.items())
    cells = {
        name.removeprefix(_PREFIX): "" if cell is None else str(cell).strip()
        for name, cell in named
        if name.startswith(_PREFIX)
    } | dict.fromkeys(left_out, "")
    tidied = {
        "status": keyword(cells.get("status", "")),
        **{name: cells.get(name, "").replace(",", ".") for name in ("score", "confidence")},
    }
    return cells | tidied | {name: json.loads(cells.get(name) or "null") for name in _JSON_CELLS}


def _checked(fields: dict[str, Any]) -> Annotation | None:
    if not fields.keys() & {"label", "status"}:
        return None
    fields.setdefault("annotator", "unnamed")
    if fields.get("status") == "screened":
        reason = fields.get("reason")
        return Annotation(status="screened", annotator=fields["annotator"], reason=reason)
    if "label" not in fields or fields.get("status") == "failed":
        cause = fields.get("error", "the annotation has no label")
        return Annotation(status="failed", annotator=fields["annotator"], error=cause)
    label = Label.parse(str(fields["label"]))
    annotation = Annotation.model_validate(fields | label.judgements._asdict() | {"label": label})
    for chance in (annotation.confidence or 0, *(annotation.probabilities or {}).values()):
        if not 0 <= chance <= 1 + _ROUNDING:
            raise ValueError(f"{chance} is not a probability")
    return annotation
