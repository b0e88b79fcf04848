import random


def stock_stories(count, seed=0):
    """Different stories, two thirds of each being the same opening and ending."""
    chance = random.Random(seed)
    middles = (
        " ".join("".join(chance.choices("abcdefghijklmnop", k=5)) for _ in range(12))
        for _ in range(count)
    )
    return [
        f"Long, long ago, in a quiet town at the foot of the mountains, there lived a young "
        f"baker who {middle}."
        " And so it was that everybody in the town lived happily ever after."
        for middle in middles
    ]
