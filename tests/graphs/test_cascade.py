"""The real embedded model first, and a scripted language model for the rest."""

from support import ROOT, read_jsonl

from a3e import Annotator

ROWS = read_jsonl(ROOT / "corpus" / "left-out-test.jsonl")[:18]


def test_only_pairs_that_the_embedded_model_cannot_settle_cost_calls(server):
    with Annotator() as embedded, Annotator(base_url=server.url, cascade=True) as cascade:
        first = list(embedded.annotate_many(ROWS))
        final = list(cascade.annotate_many(ROWS))
    unsure = [annotation.needs_review for annotation in first]
    assert 0 < sum(unsure) < len(ROWS)
    assert [each.annotator for each in final] == [
        "a3e:scripted" if needs_review else "embedded" for needs_review in unsure
    ]
    assert len(server.requests) == 3 * sum(unsure)


def test_a_filter_spares_the_pairs_that_cannot_be_wanted(server):
    unreadable = {
        "base": "猫看见一只鸟，扑了过去。",
        "target": "狐狸看见一只鸡，扑了过去。",
        "label": None,
    }
    with Annotator(base_url=server.url, cascade=True) as cascade:
        decisions = list(cascade.decide([*ROWS, unreadable], keep="True Analogy", screens=False))
    spared = [each for each in decisions if each.annotation.annotator == "embedded"]
    assert {each.outcome for each in spared} == {"rejected"}
    assert "True Analogy" not in {each.row["label"] for each in spared}
    assert decisions[-1].annotation.status == "ok"
    assert len(server.requests) == 3 * (len(decisions) - len(spared))
