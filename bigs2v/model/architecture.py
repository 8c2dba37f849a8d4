"""Which matrices a model has, and their shapes. The names are those in a checkpoint."""

from dataclasses import dataclass
from itertools import pairwise

from bigs2v.distributed.world import World
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.weights import Layout

# The gains of each term, on the way in and on the way out, and the name of their rows.
TERM_INPUT, TERM_OUTPUT, TERMS = "term_input", "term_output", "terms"


@dataclass(frozen=True)
class Architecture:
    nodes: int
    attributes: int
    dense_attributes: bool
    # The encoder's layers, down to the embedding. The decoder mirrors them.
    widths: tuple[int, ...]
    attribute_route: bool
    # Embedding new nodes needs no output tables.
    decodes: bool = True
    # M's terms, in a graph with relations.
    terms: int = 0

    @property
    def depth(self) -> int:
        return len(self.widths) - 1

    @property
    def reads_attributes(self) -> bool:
        return self.attribute_route and self.attributes > 0

    @property
    def table_width(self) -> int:
        """An output row holds its weights, its bias, and zeros up to a width that aligns."""
        return (self.widths[0] + 8) // 8 * 8

    @property
    def sparse_terms(self) -> dict[str, int]:
        """The number of columns in each sparse part of [M, Z]."""
        if self.attributes and not self.dense_attributes:
            return {STRUCTURE: self.nodes, ATTRIBUTES: self.attributes}
        return {STRUCTURE: self.nodes}

    def layouts(self, world: World) -> dict[str, Layout]:
        wide, layouts = self.widths[0], {}
        for term, columns in self.sparse_terms.items():
            shard = world.share(columns)
            if term == STRUCTURE or self.attribute_route:
                layouts[f"{term}_input"] = Layout(columns, wide, wide, shard, term, is_input=True)
            if self.decodes:
                layouts[f"{term}_output"] = Layout(columns, self.table_width, wide, shard, term)
        if self.terms:
            layouts[TERM_INPUT] = Layout(self.terms, wide, 0, term=TERMS)
        if self.terms and self.decodes:
            layouts[TERM_OUTPUT] = Layout(self.terms, self.table_width, 0, term=TERMS)
        layouts["bias_0"] = Layout(1, wide, 0)
        for number, (inputs, outputs) in enumerate(pairwise(self.widths + self.widths[-2::-1]), 1):
            layouts[f"layer_{number}"] = Layout(inputs, outputs, outputs)
            layouts[f"bias_{number}"] = Layout(1, outputs, 0)
        if self.dense_attributes:
            count = self.attributes
            if self.attribute_route:
                layouts["attributes_input"] = Layout(
                    count, wide, wide, term=ATTRIBUTES, is_input=True
                )
            layouts["attributes_output"] = Layout(wide, count, count, term=ATTRIBUTES, axis=1)
            layouts["attributes_bias"] = Layout(1, count, 0, term=ATTRIBUTES, axis=1)
        return layouts

    def __str__(self) -> str:
        layers = self.nodes, *self.widths, *self.widths[-2::-1], self.nodes + self.attributes
        return "-".join(f"{width:,}" for width in layers)
