"""Valid replies to every method's prompts. A story that says `[Anomaly]` gets that label."""

import json
import re

from a3e import Label
from a3e.evals import scripted_a3e

LINKS = "\n".join(
    f"{number}. Base: {base} vs. Target: {target}"
    for number, (base, target) in enumerate(
        [("It ran at her.", "It sprang."), ("The hen flew off.", "None")], 1
    )
)


def scripted_methods(body):
    prompt = body["messages"][0]["content"]
    if "response_format" in body:
        return scripted_a3e(body)
    label = Label(re.search(rf"\[({'|'.join(Label)})\]", prompt)[1])
    entities, events, causes = label.judgements
    if "Label: the label" in prompt:
        return f"Let me see.\nLabel: {label}"
    if "common-words" in prompt:
        return json.dumps(
            {"background": entities, "role": False, "plot": False, "common-words": []}
        )
    if "Similar Group" not in prompt:
        return LINKS
    groups = ([1], [], [2]) if causes else ([1], [2], []) if events else ([], [], [1, 2])
    summary = "Similar Group: {}\nDissimilar Group: {}\nIrrelevant Group: {}".format(*groups)
    return f"1. Both pounce.\n2. One side is None.\n{summary}"
