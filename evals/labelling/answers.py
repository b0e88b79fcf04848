"""One annotation beside its gold label."""

from typing import NamedTuple

from a3e.schema import Annotation, Label

from .cases import Case, class_name


class Answer(NamedTuple):
    case: Case
    annotation: Annotation

    @property
    def binary(self) -> bool:
        return isinstance(self.case.gold, bool)

    @property
    def gold(self) -> str:
        assert self.case.gold is not None
        return class_name(self.case.gold, self.binary)

    @property
    def predicted(self) -> str:
        label = self.annotation.label
        return class_name(label, self.binary) if label else "failed"

    @property
    def is_right(self) -> bool:
        return self.predicted == self.gold

    @property
    def gold_judgements(self) -> dict[str, bool]:
        """A yes or no tells only whether the causes are shared."""
        gold = self.case.gold
        if isinstance(gold, Label):
            return gold.judgements._asdict()
        return {"causes_similar": bool(gold)}

    @property
    def chances(self) -> dict[str, float]:
        """The probability of each class that the gold can have; empty where none was measured."""
        chances: dict[str, float] = {}
        for label, chance in (self.annotation.probabilities or {}).items():
            name = class_name(label, self.binary)
            chances[name] = chances.get(name, 0) + chance
        return chances

    @property
    def chance_of_analogy(self) -> float:
        label = self.annotation.label
        chances = self.annotation.probabilities or ({label: 1.0} if label else {})
        return sum(chance for label, chance in chances.items() if label.is_analogy)
