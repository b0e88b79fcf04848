"""LangChain's chat models, and the providers that are reached through them, on loopback."""

import json

import pytest
from aiohttp import web
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from support import marked_pairs

from a3e import A3EError, Annotator, PausedError
from a3e.evals.scripted import ScriptedServer, scripted_a3e

ROWS = marked_pairs(3)
GOLD = [row["gold"] for row in ROWS]


def labels(model, rows=ROWS, **options):
    with Annotator(model, **options) as annotator:
        return [annotation.label for annotation in annotator.annotate_many(rows)]


def chat_openai(server, **own):
    return ChatOpenAI(model="scripted", base_url=server.url, api_key="key", max_retries=0, **own)


def error(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


@pytest.fixture(params=["ChatOpenAI", "azure", "hf"])
def model(request, server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    monkeypatch.setenv("HF_INFERENCE_ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf-token")
    return chat_openai(server) if request.param == "ChatOpenAI" else f"{request.param}:scripted"


def test_it_takes_a_schema_and_samples_as_asked(server, model):
    assert labels(model) == GOLD
    assert {body["temperature"] for body in server.requests} == {0}
    assert all("additionalProperties" in str(body["response_format"]) for body in server.requests)
    server.requests.clear()
    assert labels(model, ROWS[:1], votes=3, thinking=False, extra_body={"top_k": 5}) == GOLD[:1]
    assert {(body["temperature"], body["top_k"]) for body in server.requests} == {(0.7, 5)}
    assert len({body["seed"] for body in server.requests}) == 3
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_it_pauses_stops_or_fails_a_row_as_a_server_does(server, model):
    server.script = lambda body: (
        error(403, "Flagged") if "Fox 1" in str(body) else scripted_a3e(body)
    )
    assert labels(model) == [GOLD[0], None, GOLD[2]]
    server.script = lambda body: error(400, "No") if "temperature" in body else scripted_a3e(body)
    assert labels(model) == GOLD
    server.script = lambda body: error(401, "Expired")
    with pytest.raises(A3EError, match=r"refused the key.*Expired"):
        labels(model)
    server.script = lambda body: error(503, "Overloaded")
    with pytest.raises(PausedError, match="Overloaded"):
        labels(model, patience=0.2)
    server.stop()
    with pytest.raises(PausedError):
        labels(model, patience=0.2)


def test_azure_gets_only_its_own_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
    monkeypatch.delenv("AZURE_OPENAI_API_KEY", raising=False)
    with pytest.raises(A3EError, match="Set AZURE_OPENAI_API_KEY"):
        labels("azure:scripted")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "for-azure")
    server.key = "for-azure"
    assert labels("azure:scripted") == GOLD
    with pytest.raises(A3EError, match="Set A3E_API_KEY"):
        labels("azure:scripted", base_url=server.url)


def test_a_base_url_gets_no_providers_key(server, monkeypatch):
    for name in ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY", "HF_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "for-the-provider")
    monkeypatch.setenv("A3E_API_KEY", "own")
    for provider in ("azure", "hf", "openai"):
        assert labels(f"{provider}:scripted", base_url=server.url.removesuffix("/v1")) == GOLD
    assert server.keys_seen == {"Bearer own"}


def test_the_models_own_temperature_beats_only_the_default(server):
    for options, sent in (({}, 0), ({"temperature": 0.2}, 0.2), ({"votes": 2}, 0.7)):
        labels(chat_openai(server, temperature=0), ROWS[:1], **options)
        assert server.requests[-1]["temperature"] == sent
    labels(chat_openai(server, temperature=0.4), ROWS[:1])
    assert server.requests[-1]["temperature"] == 0.4


def test_models_at_two_addresses_share_no_results(server):
    with ScriptedServer() as other:
        for each in (server, other, server):
            labels(chat_openai(each), ROWS[:1], db="a3e.db")
        assert len(server.requests) == len(other.requests) == 3


def test_another_integration_gets_its_temperature_and_the_schema_as_a_tool():
    temperatures = set()

    class ToolCaller(BaseChatModel):
        temperature: float = 1.0
        _llm_type = property(lambda self: "tool caller")

        def bind_tools(self, tools, **_):
            return self.bind(tool=tools[0]["title"])

        def _generate(self, messages, stop=None, run_manager=None, *, tool):
            temperatures.add(self.temperature)
            reply = scripted_a3e({"messages": [{"content": messages[0].content}]})
            call = {"name": tool, "args": json.loads(reply), "id": "1"}
            return ChatResult(
                generations=[ChatGeneration(message=AIMessage("", tool_calls=[call]))]
            )

    assert labels(ToolCaller(), temperature=0.3) == GOLD
    assert temperatures == {0.3}


@pytest.mark.parametrize("options", [{"votes": 3}, {"temperature": 0.5}, {"thinking": False}])
def test_an_option_that_the_model_would_ignore_is_refused(options):
    with pytest.raises(A3EError, match=r"no temperature|cannot switch"):
        labels(FakeListChatModel(responses=["{}"]), **options)
