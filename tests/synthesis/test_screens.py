"""The screens turn away a generator's junk, and leave people's stories alone."""

import pytest
from support import SHARED, needs_shared, read_jsonl

from a3e.nodes.screens import CHAT, COPY, CUT_OFF, EXPLANATION, REFUSAL, screen

BASE = (
    "A miller raised his prices after a dry summer. The farmers grumbled, and then built a mill "
    "of their own. Within a year the miller had lost his trade."
)
STORY = (
    "A courier doubled her fees during a strike. The shops bought a van between them. "
    "Soon nobody called her any more."
)
JUNK = {
    REFUSAL: [
        "I apologize, but I'm not able to produce that kind of content.",
        "Sorry, I can't do that.",
        "I’m afraid I won’t be writing this story, as it may be harmful.",
        "As an AI developed by a company, I do not write fiction about real trades.",
        "Unfortunately, I am unable to complete this task. Please try another prompt.",
        "I'd prefer not to continue with this request.",
        "It seems that no story was included. Could you share the story you have in mind?",
        "That goes beyond what I can help with. Is there something else you need?",
        "I must respectfully decline.",
        "Sorry, but this request cannot be fulfilled.",
        "I don't have enough information to write an analogous story.",
        "Lo siento, pero no puedo ayudarte con eso.",
        "Je suis désolé, mais je ne peux pas vous aider avec cette demande.",
        "Es tut mir leid, aber dabei kann ich nicht helfen.",
        "抱歉，我无法完成这个请求。",
        "Извините, но я не могу помочь с этим запросом.",
    ],
    CHAT: [
        f"Certainly! {STORY}",
        f"Here's a short tale with the same structure: {STORY}",
        f"Okay, here goes. {STORY}",
        f"**The Courier** {STORY}",
        f"Analogous story: {STORY}",
        f"Sure, I can do that. {STORY}",
        f"Below you will find my attempt. {STORY}",
        f"Of course. Here is your story. {STORY}",
        f"{STORY} Let me know if you want a different setting.",
        f"{STORY} Would you like me to make it longer?",
        f"{STORY} I hope that's what you were looking for!",
        f"{STORY} Tell me what you think!",
        f"{STORY} (21 words)",
        f"{STORY}<|eot_id|>",
        f"{STORY} Note: I kept the story short, as you asked.",
        f"¡Claro! Aquí tienes una historia: {STORY}",
        f"Voici une histoire similaire : {STORY}",
        "好的，下面是一个故事：快递员在罢工期间涨了价，商店合买了一辆货车，再也没人找她了。",
    ],
    EXPLANATION: [
        f"{STORY} Just like the miller, she priced herself out.",
        f"{STORY} In both stories, greed drives the customers away.",
        f"{STORY} The courier corresponds to the miller, and the van to the new mill.",
        f"{STORY} This parallels the original, where high prices backfire.",
        f"{STORY} (Analogy: fees are prices.)",
        f"{STORY} Here the shops play the role of the farmers.",
        f"{STORY} As with the miller, her greed was her undoing.",
        f"{STORY} The situation is analogous: a monopolist overreaches.",
        f"{STORY} In both cases, a price rise creates a rival.",
        f"Much like the miller in the story above, {STORY}",
        f"{STORY} miller -> courier, farmers -> shops.",
        f"{STORY} Esta historia es análoga porque la codicia sale cara.",
        "快递员涨了价，商店合买了货车，再也没人找她。这与原故事相似，都是贪心的结果。",
    ],
    CUT_OFF: [
        *(STORY[: STORY.index(word)].strip() for word in ("strike", "bought", "van", "called")),
        *(STORY[: STORY.index(word)].strip() for word in ("between", "during")),
        STORY[: STORY.index("tween")],
        f"{STORY} She sold her bicycle,",
        f'{STORY} She told her sister, "I should never have asked so much',
        f"{STORY} At last she understood that the...",
        "Una mensajera dobló sus tarifas. Las tiendas compraron una furgoneta y nadie volvió a",
        "快递员在罢工期间涨了价，商店合买了一辆货车，于是",
    ],
    COPY: [
        BASE.lower(),
        BASE.replace("miller", "brewer").replace("mill", "brewery"),
        BASE.replace("miller", "tanner").replace("farmers", "cobblers").replace("dry", "wet"),
        f"{BASE} He moved to the city and was never seen again.",
        " ".join(f"{each.strip()}." for each in reversed(BASE.split(".")[:-1])),
        BASE.replace("his", "her").replace("a year", "two months").replace("grumbled", "moaned"),
    ],
}
STORIES = [
    STORY,
    STORY.removesuffix("."),
    f"\"I'm sorry, I can't help with that request,\" said the clerk. {STORY}",
    "I'm sorry I missed your party. I can't write much, as my arm is in plaster after the fall.",
    "I can't help laughing when I think of the courier who priced herself out of the town.",
    f"Sure enough, it happened again. {STORY}",
    f"Of course, nobody had warned her. {STORY}",
    f"Here is where it all went wrong. {STORY}",
    f"{STORY} She faded away, just like the morning mist.",
    f"{STORY} And that was the end of that...",
    f"{STORY} The moral is that greed does not pay.",
    "A baker raised her prices after a poor harvest. The villagers complained, and then built an "
    "oven together. By winter the baker had no customers left.",
]


@pytest.mark.parametrize(
    ("target", "reason"), [(target, reason) for reason in JUNK for target in JUNK[reason]]
)
def test_junk_is_turned_away_with_its_reason(target, reason):
    assert screen(BASE, target) == reason


@pytest.mark.parametrize("target", STORIES)
def test_a_story_that_only_looks_like_junk_passes(target):
    assert screen(BASE, target) is None


def test_a_copy_is_seen_in_a_script_without_spaces():
    base = "老王怕霜冻死幼苗，就把温室封得严严实实。湿气越积越多，幼苗全都死了。"
    assert screen(base, base.replace("老王", "小李").replace("幼苗", "番茄")) == COPY
    assert (
        screen(base, "快递员在罢工期间涨了价，商店合买了一辆货车，从此再也没有人找她送货了") is None
    )


@needs_shared
@pytest.mark.parametrize("name", ["gentner", "arn", "storyanalogy", "parallelparc"])
def test_published_targets_pass(name):
    rows = read_jsonl(SHARED / "analogies" / f"{name}.jsonl")
    assert sum(bool(screen(row["base"], row["target"])) for row in rows) <= len(rows) / 100
