"""What the scores come to, in plain words."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import mean
from typing import Any

from bigs2v.evaluation.classification import GUESSING
from bigs2v.evaluation.links import MATCHED, RECALL
from bigs2v.evaluation.recommending import LINK_MODEL

MODEL, RAW_CODES, START = "model", "model, raw codes", "untrained start"
# Scores are level within this many points, or within one standard error if that is more.
LEAST_MARGIN = 0.5
ERRORS_ABOVE_CHANCE = 3


@dataclass(frozen=True)
class Measure:
    """One percentage for each method, which rests on about `count` nodes or pairs."""

    name: str
    scores: Mapping[str, float]
    chance: float
    count: int

    @property
    def rival(self) -> str:
        controls = (name for name in self.scores if name not in (MODEL, RAW_CODES, GUESSING))
        return max(controls, key=self.scores.__getitem__)

    def against(self, method: str) -> int:
        """1 where the model is ahead, -1 where it is behind, and 0 where they are level."""
        ours, theirs = self.scores[MODEL], self.scores[method]
        margin = max(LEAST_MARGIN, self._error((ours + theirs) / 2))
        return (ours > theirs + margin) - (ours < theirs - margin)

    @property
    def beats_chance(self) -> bool:
        margin = max(LEAST_MARGIN, ERRORS_ABOVE_CHANCE * self._error(self.chance))
        return self.scores[MODEL] > self.chance + margin

    def __str__(self) -> str:
        place = ("behind", "level with", "ahead of")[1 + self.against(self.rival)]
        return (
            f"{self.name}: {self.scores[MODEL]:.1f}, {place} the best control "
            f"({self.rival}, {self.scores[self.rival]:.1f})"
            + f", and no better than chance ({self.chance:.1f})" * (not self.beats_chance)
            + "."
        )

    def _error(self, percent: float) -> float:
        return math.sqrt(max(0, percent * (100 - percent)) / self.count)


def verdict(scores: Mapping[str, Any]) -> list[str]:
    """A headline on the vectors, its grounds, and lines on the link model."""
    lines = _on_vectors(scores)
    for part, key, name, chance, count in (
        ("recommending", RECALL, RECALL, 0, "test_edges"),
        ("direction", "all", "direction", 50, "one_way_edges"),
    ):
        if methods := scores.get(part):
            found = {MODEL if own == LINK_MODEL else own: row[key] for own, row in methods.items()}
            lines.append(str(Measure(f"The link model, by {name}", found, chance, scores[count])))
    return lines or ["Nothing was scored."]


def _on_vectors(scores: Mapping[str, Any]) -> list[str]:
    unseen = list(_on_unseen(scores))
    measures = unseen or list(_on_seen(scores))
    if not measures:
        return []
    places = {measure.against(measure.rival) for measure in measures}
    if not any(measure.beats_chance for measure in measures):
        headline = "The model learnt nothing that these scores can show."
    elif -1 in places:
        where = " on some scores" * (places != {-1})
        headline = f"The model lost to a control that needs no training{where}."
    elif places == {1}:
        headline = "The model beat every control."
    elif 1 in places:
        headline = "The model beat or matched every control."
    else:
        headline = "The model is no better than a control that needs no training."
    lines = [headline, *map(str, measures)]
    gains = {measure.against(START) for measure in measures if START in measure.scores}
    if gains and 1 not in gains:
        effect = "made its start worse" if -1 in gains else "added nothing measurable to its start"
        lines.append(f"Training {effect}.")
    if reason := scores.get("start_left_out"):
        lines.append(f"The untrained start is not among the controls: {reason}")
    if lacking := scores.get("without_vector"):
        lines.append(f"Nodes without a vector count against the model: {lacking:,}.")
    if not unseen:
        lines.append(
            "This rests on edges that the model saw. Labels or held-out links would test it better."
        )
    return lines


def _on_unseen(scores: Mapping[str, Any]) -> Iterator[Measure]:
    if methods := scores.get("classification"):
        f1 = {name: mean(t["micro"] for t in trials.values()) for name, trials in methods.items()}
        yield Measure("Classes, by mean micro-F1", f1, f1[GUESSING], scores["labelled_nodes"])
    if methods := scores.get("links"):
        count = scores["held_out_edges"]
        for key, chance in ((MATCHED, 50), (RECALL, scores["recall_by_chance"])):
            if key in methods[MODEL]:
                found = {name: row[key] for name, row in methods.items()}
                yield Measure(f"Links, by {key}", found, chance, count)


def _on_seen(scores: Mapping[str, Any]) -> Iterator[Measure]:
    if (methods := scores.get("reconstruction")) and methods[MODEL]:
        pairs = scores["reconstruction_pairs"]
        found = {name: mean(row.values()) for name, row in methods.items()}
        count = mean(map(int, methods[MODEL])) // pairs["one_in"]
        yield Measure("Reconstruction, by mean precision", found, pairs["percent_linked"], count)
