"""Multiple choice: of the pairs in one `question`, which is the analogy?"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..stats import mean_interval
from .answers import Answer
from .cases import Case


def choice_score(
    cases: Sequence[Case], answers: Sequence[Answer], seed: int
) -> dict[str, Any] | None:
    """Only whole questions with one right choice count; a part of one would be easier."""
    sizes = Counter(map(_question, cases))
    questions = defaultdict(list)
    for answer in answers:
        questions[_question(answer.case)].append(answer)
    whole = [
        choices
        for name, choices in questions.items()
        if name and 1 < len(choices) == sizes[name] and sum(map(_is_analogy, choices)) == 1
    ]
    if not whole:
        return None
    credits = list(map(_credit, whole))
    stories = [choices[0].case.pair.base for choices in whole]
    return {
        "accuracy": fmean(credits),
        "interval": mean_interval(stories, credits, seed),
        "questions": len(whole),
    }


def _question(case: Case) -> str:
    name = case.value("question")
    return "" if name is None else str(name)


def _is_analogy(answer: Answer) -> bool:
    return answer.gold_judgements["causes_similar"]


def _credit(choices: Sequence[Answer]) -> float:
    """A tie earns what a guess among the tied would. A failed choice loses the question."""
    if any(choice.annotation.label is None for choice in choices):
        return 0.0
    best = max(choice.chance_of_analogy for choice in choices)
    return fmean(_is_analogy(each) for each in choices if each.chance_of_analogy > best - 1e-9)
