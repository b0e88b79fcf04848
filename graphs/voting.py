"""Any method, sampled several times for each pair."""

from langgraph.graph import START, StateGraph

from a3e import nodes
from a3e.schema import Item

from .batch import Batch, Graph, each, nested, together, total_usage


def voting_graph(method: Graph, votes: int, annotator: str) -> Graph:
    annotate = nested(method)

    async def sample(pairs: list[Item]) -> list[Item]:
        done = await annotate([pair | {"sample": vote} for pair in pairs for vote in range(votes)])
        ballots = (done[start : start + votes] for start in range(0, len(done), votes))
        return [{"votes": ballot, "usage": total_usage(ballot)} for ballot in ballots]

    graph = StateGraph(Batch)
    graph.add_sequence(
        [("sample", together(sample)), ("tally", each(nodes.tally_votes, annotator))]
    )
    return graph.add_edge(START, "sample")
