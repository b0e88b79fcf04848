"""Models in this process. Tiny random networks show that batching changes no answer."""

import asyncio
import json
from dataclasses import replace

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from a3e import Annotator, Label
from a3e.errors import A3EError, RowError
from a3e.models.chat import Request
from a3e.models.local.chat import LocalChat
from a3e.models.local.linear import drop_weights
from a3e.models.local.padded import PaddedDecoder
from a3e.models.local.tree import TreeDecoder
from a3e.settings import Settings
from a3e.stimuli.spatial.pictures import picture

TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}"
TEMPLATE += "{{ '>' * add_generation_prompt }}"
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 257}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 200}
SIZES |= {"initializer_range": 0.5, "eos_token_id": 256}
CONFIGS = {
    TreeDecoder: transformers.LlamaConfig(**SIZES),
    PaddedDecoder: transformers.MistralConfig(**SIZES, sliding_window=16),
}


def saved_model(folder, config, template=TEMPLATE):
    alphabet = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<end>"]
    core = Tokenizer(models.BPE({piece: number for number, piece in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", chat_template=template
    ).save_pretrained(folder)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def load(name, **options):
    return asyncio.run(LocalChat.load(name, Settings(**options)))


@pytest.fixture(params=CONFIGS, ids=lambda decoder: decoder.__name__)
def chat(request, tmp_path):
    chat = load(saved_model(tmp_path / "model", CONFIGS[request.param]))
    assert type(chat._decoder) is request.param
    return chat


def asking(content, **fields):
    return Request(messages=[{"role": "user", "content": content}], **{"max_tokens": 6} | fields)


def answers(chat, requests):
    async def ask():
        return await asyncio.gather(*map(chat.complete, requests))

    return asyncio.run(ask())


def alone(chat, text, limit):
    tokenizer = chat._model.tokenizer
    prompt = torch.tensor([tokenizer.encode(text)])
    tokens = chat._model.network.generate(prompt, max_new_tokens=limit, do_sample=False)
    return tokenizer.decode(tokens[0, prompt.shape[1] :], skip_special_tokens=True)


def test_a_batch_gives_what_generate_gives_one_prompt_at_a_time(chat):
    # More than the tree holds at once, with shared starts, repeats and unequal limits.
    texts = [f"A shared start, {n % 3} then {'long ' * (n % 7)}{n % 20}" for n in range(40)]
    requests = [asking(text, max_tokens=2 + n % 9) for n, text in enumerate(texts)]
    wanted = [alone(chat, f"<user>{text}\n>", 2 + n % 9) for n, text in enumerate(texts)]
    assert [reply.text for reply in answers(chat, requests)] == wanted
    assert len(set(wanted)) > 20


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(chat):
    requests = [asking("Hello", temperature=2.0, sample=number) for number in range(3)]
    together = [reply.text for reply in answers(chat, requests)]
    assert together == [answers(chat, [request])[0].text for request in requests]
    assert len(set(together)) == 3


def test_a_candidates_probability_is_the_product_over_its_tokens(chat):
    (reply,) = answers(chat, [asking("Which?", prefill="pick:", candidates=(" up", "↑"))])
    start = "<user>Which?\n<assistant>pick:"
    for candidate, found in zip((" up", "↑"), reply.probabilities, strict=True):
        tokens = torch.tensor(chat._model.tokenizer.encode(start + candidate))
        shares = chat._model.network(tokens[None]).logits[0, :-1].softmax(-1)
        steps = shares.gather(1, tokens[1:, None])[len(start) - 1 :]
        assert found == pytest.approx(steps.prod().item(), rel=1e-3, abs=0)


def test_a_model_without_a_chat_template_continues_plain_text(tmp_path):
    chat = load(saved_model(tmp_path / "base", CONFIGS[TreeDecoder], template=None))
    assert answers(chat, [asking("Which?", prefill="A:")])[0].text == alone(chat, "Which?\nA:", 6)


def test_only_its_own_row_fails_for_a_long_prompt_or_an_image(chat):
    image = {"type": "image_url", "image_url": {"url": picture("up")}}
    for content, message in (("word " * 50, "too long"), ([image], "takes no images")):
        with pytest.raises(RowError, match=message):
            answers(chat, [asking(content)])
    assert answers(chat, [asking("Short")])[0].cut_off


SCHEMA = {
    "type": "object",
    "properties": {"why": {"type": "string", "maxLength": 5}, "same": {"type": "boolean"}},
    "required": ["why", "same"],
    "additionalProperties": False,
}


def test_even_a_random_network_keeps_to_a_schema(chat):
    asked = [asking("Hi", schema=SCHEMA, max_tokens=99, temperature=1, sample=n) for n in range(6)]
    replies = answers(chat, asked)
    assert {tuple(json.loads(reply.text)) for reply in replies} == {("why", "same")}
    assert len({reply.text for reply in replies}) > 1
    assert not any(reply.cut_off for reply in replies)
    assert answers(chat, [replace(asked[0], max_tokens=4)])[0].cut_off


def test_thinking_is_off_unless_asked_for_and_the_schema_starts_after_it(tmp_path, monkeypatch):
    template = TEMPLATE + "{{ '' if enable_thinking else '<think></think>' }}"
    chat = load(saved_model(tmp_path / "model", CONFIGS[TreeDecoder], template))
    # A random network never writes the closing tag, so its third token stands for it.
    monkeypatch.setattr(chat, "_ends_thinking", lambda written: len(written) == 3)
    asked = asking("Hi", schema=SCHEMA, max_tokens=99)
    off, on = answers(chat, [asked, replace(asked, thinking=True)])
    assert off.prompt_tokens - on.prompt_tokens == len("<think></think>")
    assert (off.reasoning, on.reasoning) == (None, alone(chat, "<user>Hi\n>", 3))
    assert json.loads(on.text).keys() == json.loads(off.text).keys()


def test_options_are_honoured_or_refused(chat):
    sampled = asking("Hi", temperature=2.0)
    narrowed = [replace(sampled, extra_body=body) for body in ({"top_k": 1}, {"top_p": 0.0})]
    greedy, free, *narrow = (r.text for r in answers(chat, [asking("Hi"), sampled, *narrowed]))
    assert narrow == [greedy, greedy] != [free, free]
    for options in ({"extra_body": {"min_p": 0.1}}, {"thinking": True}):
        with pytest.raises(A3EError, match=r"not min_p|no thinking mode"):
            load(chat.name, **options)


@pytest.mark.parametrize("has_it", [True, False])
def test_half_precision_needs_the_processor_and_spares_a_run_in_float32(
    tmp_path, monkeypatch, has_it
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    config = transformers.LlamaConfig(**SIZES, dtype="bfloat16")
    chat = load(saved_model(tmp_path / "model", config))
    assert chat.identity["dtype"] == ("torch.bfloat16" if has_it else "torch.float32")
    chat.adopt(chat.identity | {"dtype": "torch.float32"})
    assert chat._model.network.dtype == torch.float32


def test_bfloat16_layers_give_torchs_own_products_and_can_be_freed(tmp_path):
    sizes = SIZES | {"hidden_size": 128, "tie_word_embeddings": True, "initializer_range": 0.05}
    name = saved_model(tmp_path / "model", transformers.LlamaConfig(**sizes, dtype="bfloat16"))
    network, tokens = load(name)._model.network, torch.arange(40)[None]
    plain = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=network.dtype)
    for _ in range(2):
        torch.testing.assert_close(network(tokens).logits, plain(tokens).logits, atol=0.02, rtol=0)
    drop_weights(network)
    assert all(weight.is_meta for weight in network.parameters())


def test_the_cache_grows_and_long_prompts_go_in_blocks_with_the_same_answers(tmp_path):
    config = transformers.LlamaConfig(**SIZES | {"max_position_embeddings": 2000})
    chat = load(saved_model(tmp_path / "model", config))
    texts = ["Short", "A long one. " * 110, "A long one. " * 30 + "Its twin"]
    wanted = [alone(chat, f"<user>{text}\n>", 6) for text in texts]
    assert [reply.text for reply in answers(chat, list(map(asking, texts)))] == wanted


def test_a_real_model_gives_a_label():
    with Annotator(model="HuggingFaceTB/SmolLM2-135M-Instruct") as annotator:
        annotation = annotator.annotate("A fox saw a hen.", "A cat saw a bird.")
    assert (annotation.status, annotation.error) == ("ok", None)
    assert annotation.label in list(Label)


def test_new_weights_in_a_folder_are_a_new_identity(tmp_path):
    first = load(saved_model(tmp_path / "model", CONFIGS[TreeDecoder])).identity
    assert load(first["name"]).identity == first
    assert load(saved_model(tmp_path / "model", CONFIGS[PaddedDecoder])).identity != first


def test_a_models_own_code_is_never_run(tmp_path):
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C"}}'
    )
    with pytest.raises(A3EError, match="code of its own"):
        load(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_an_unknown_model_without_a_network_is_explained(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(A3EError, match=r"cannot be downloaded.*--base-url"):
        load("nobody/nothing")
