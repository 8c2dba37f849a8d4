"""Graphs in which the missing links are known: nodes link within their group."""

import numpy as np
import pandas as pd

GROUPS = 6


def shop(seed=0, users=180, items=120, each=9):
    """Purchases, all but the last of each user's, and that last. Low items are popular."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        own = np.arange(user % GROUPS, items, GROUPS)
        chances = 1 / (own + 20)
        rows += [(user, i) for i in rng.choice(own, each, False, chances / chances.sum())]
    bought = pd.DataFrame(rows, columns=["user", "item"])
    later = bought.groupby("user").sample(1, random_state=seed)
    return bought.drop(later.index), later


def item_words(ids, seed=0):
    """The group, and a column that says nothing."""
    noise = np.random.default_rng(seed).choice(list("abcdefghi"), len(ids))
    return pd.DataFrame({"item": ids, "shelf": [f"s{i % GROUPS}" for i in ids], "colour": noise})
