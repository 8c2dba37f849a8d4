"""SAGE2VEC: the equations, and one training step.

The encoder maps row i of M = D^-1/2 (A + I) D^-1/2 through tanh layers to a code. The decoder
mirrors it, and its linear output s_ij = h_i·w_j rebuilds the targets t = [M, Z]:

    loss = Σ_terms weight · ‖(s − t) ⊙ C‖² + γ Σ ‖W‖²,   C = β where t ≠ 0, else 1

For a sparse term the B×N output is never formed. Counting every target as zero, and then
correcting those that are not, is exact:

    ‖(s − t) ⊙ C‖² = ⟨HᵀH, WᵀW⟩ + Σ_{t_ij ≠ 0} [β² (s_ij − t_ij)² − s_ij²]

With R_ij = 2 [β² (s_ij − t_ij) − s_ij] at the non-zeros, the gradients are

    ∂/∂H = 2 H WᵀW + R W        ∂/∂W = 2 W HᵀH + Rᵀ H

With relations, M is a sum of terms that share both tables. Term k multiplies its part of the
first layer by the gains a_k, and is rebuilt by (h_i ⊙ b_k)·w_j in the rows that have it. So H has
a row for each node and term, and all else stays.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model import grams
from bigs2v.model.architecture import TERM_INPUT, TERM_OUTPUT, TERMS, Architecture
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE, Batch, Block
from bigs2v.model.kernels import kernels_for
from bigs2v.model.lines import Lines
from bigs2v.model.middle import Middle, backward, replicate
from bigs2v.model.objective import PENALTY, Loss, Objective, dense_loss, dot, sparse_loss
from bigs2v.model.randomness import Dropout
from bigs2v.model.weights import TableGradient, Update, weights_of
from bigs2v.support.ranges import in_turn, length


class Autoencoder:
    def __init__(
        self,
        architecture: Architecture,
        world: World,
        precision: torch.dtype,
        optimiser: str = "adam",
    ) -> None:
        self.architecture, self.world, self.precision = architecture, world, precision
        self.kernels = kernels_for(world.device)
        self.weights = {
            name: weights_of(layout, world.device, precision, optimiser)
            for name, layout in architecture.layouts(world).items()
        }
        self.gains = {name: w for name, w in self.weights.items() if w.layout.term == TERMS}
        for gains in self.gains.values():
            gains.value.fill_(1)
        layers = {
            name: matrix
            for name, matrix in self.weights.items()
            if matrix.layout.shard is None and name not in self.gains
        }
        self.middle = Middle(layers, architecture.depth, precision)
        self.replicated = replicate(self.middle, world)

    @torch.no_grad()
    def encode(self, batch: Batch) -> list[Tensor]:
        """The codes of this rank's share of the batch, as parts that add up to them.

        The first is what a node's edges add, and any second what its attributes alone give.
        A part is zero where the node has no such input.
        """
        parts = zip(*(self._encode(batch, block) for block in batch.blocks), strict=True)
        return [torch.cat(part) for part in parts]

    @torch.enable_grad()
    def step(
        self, batch: Batch, objective: Objective, dropout: Dropout, update: Update
    ) -> dict[str, Loss]:
        """Learn from one batch. Returns this rank's part of each term, as it was before."""
        step = _Step(self, batch, objective, dropout, update)
        for block in batch.blocks:
            step.add(block)
        return step.descend()

    def _encode(self, batch: Batch, block: Block) -> list[Tensor]:
        inputs = {name: part.entries.by_row.values for name, part in batch.sparse.items()}
        by_edges, _ = self.first_layer(batch, block, {STRUCTURE: inputs.pop(STRUCTURE)})
        if not self.architecture.reads_attributes:
            return [self.middle.encode(self.middle.first(by_edges, None)) * _present(by_edges)]
        dense = None if batch.dense is None else batch.dense[block.own]
        sums = self.first_layer(batch, block, inputs)[0] if inputs else torch.zeros_like(by_edges)
        first = self.middle.first(sums, dense)
        linked = self.middle.encode(first + by_edges)
        linked -= (own := self.middle.encode(first))
        return [linked, own * _present(sums if dense is None else dense)]

    def first_layer(
        self, batch: Batch, block: Block, inputs: Mapping[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Sparse inputs times their tables, summed over ranks, for this rank's rows of the block.

        Also returns this rank's products line by line, from which the gains learn.
        """
        sums, products = self.zeros(block.height, self.architecture.widths[0]), {}
        for name, values in inputs.items():
            if table := self.weights.get(f"{name}_input"):
                part, lines = batch.sparse[name], batch.sparse[name].lines[block.number]
                matrix = part.entries.by_row.with_values(values.to(sums.dtype)).rows(lines.span)
                products[name] = lines.accumulator(sums)
                self.kernels.spmm(matrix, table.working, products[name])
                lines.collect(products[name], self.gains_of(TERM_INPUT, lines), sums)
        return self.world.sum_to_share(sums, self.precision).to(self.precision), products

    def gains_of(self, name: str, lines: Lines) -> Tensor | None:
        return None if lines.by_term is None else self.weights[name].value

    def zeros(self, *shape: int) -> Tensor:
        return self.weights["bias_0"].value.new_zeros(shape)


class _Step:
    """The blocks go through the model one by one, and then each matrix is updated once.

    The tables' gradients are products with H and with ∂loss/∂sums, so only those outlive a block.
    """

    def __init__(
        self,
        model: Autoencoder,
        batch: Batch,
        objective: Objective,
        dropout: Dropout,
        update: Update,
    ) -> None:
        self.model, self.batch, self.objective = model, batch, objective
        self.dropout, self.update = dropout, update
        self.outputs = {name: model.weights[f"{name}_output"] for name in batch.sparse}
        self.inputs = {
            name: dropout.sparse(
                part.entries.by_row, name, batch.rows, table.layout.rows, part.rows
            )
            for name, part in batch.sparse.items()
            if (table := model.weights.get(f"{name}_input"))
        }
        exact = model.zeros().dtype
        self.targets = {
            name: part.entries.by_row.with_values(part.entries.by_row.values.to(exact))
            for name, part in batch.sparse.items()
        }
        self.found = {name: torch.empty_like(t.values) for name, t in self.targets.items()}
        self.table_grams = {
            name: objective.terms[name].weight
            * grams.of_table(table, objective.gram_columns, update.step)
            for name, table in self.outputs.items()
        }
        # Parts that are rebuilt from the same rows of H share their products with it.
        self.side = {name: name if model.gains else STRUCTURE for name in batch.sparse}
        pulls: dict[str, Tensor] = {}
        for name, gram in self.table_grams.items():
            pulls[self.side[name]] = 2 * gram + pulls.get(self.side[name], 0)
        self.rank, table_rank = objective.gram_rank, None
        if self.rank and (margin := update.constants.gram_margin) is not None:
            narrow = model.architecture.widths[-1] + margin
            if narrow <= self.rank:
                # The table is a sum of rows of H, and so has as few directions.
                self.rank = table_rank = narrow
        self.pulls = {
            side: [factor.to(model.precision) for factor in grams.factors(pull, table_rank)]
            for side, pull in model.world.sum_each(pulls).items()
        }
        # What the ranks add up at the end: HᵀH for each side, and the gains' gradients.
        self.totals = {side: torch.zeros_like(pull) for side, pull in pulls.items()}
        self.totals |= {name: torch.zeros_like(gains.value) for name, gains in model.gains.items()}
        self.turns = self._turns(length(batch.rows))
        self.hidden, self.sums_gradient = _Kept(batch), _Kept(batch)
        self.dense_loss = Loss(*model.zeros(2).double())

    def _turns(self, rows: int) -> int:
        return grams.turns(rows, self.objective.gram_columns, self.update.constants.gram_turns)

    def add(self, block: Block) -> None:
        model, batch, last = self.model, self.batch, block is self.batch.blocks[-1]
        sums, products = model.first_layer(batch, block, self.inputs)
        target = dense = None if batch.dense is None else batch.dense[block.own]
        first = model.world.share_of(batch.rows).start + block.own.start
        if dense is not None and model.architecture.attribute_route:
            dense = self.dropout.dense(dense, ATTRIBUTES, slice(first, first + len(dense)))

        with nullcontext() if last else getattr(model.replicated, "no_sync", nullcontext)():
            hidden, rebuilt = model.replicated(sums.requires_grad_(), dense)
            outputs, gradients = [hidden], [self._hidden_gradient(block, first, hidden.detach())]
            if target is not None:
                term = self.objective.terms[ATTRIBUTES]
                loss, gradient = dense_loss(rebuilt.detach(), target, term)
                self.dense_loss += loss
                outputs.append(rebuilt)
                gradients.append(gradient)
            backward(outputs, gradients)

        assert sums.grad is not None
        gradient = model.world.gather(sums.grad, block.height)
        for name, product in products.items():
            lines = batch.sparse[name].lines[block.number]
            self.sums_gradient.keep(name, lines, gradient, model.gains_of(TERM_INPUT, lines))
            lines.add_gains_gradient(product, gradient, self.totals.get(TERM_INPUT))

    def _hidden_gradient(self, block: Block, first: int, own_hidden: Tensor) -> Tensor:
        """∂loss/∂H of the sparse parts, for this rank's rows of the block, from `first` on."""
        model, (share, wide) = self.model, own_hidden.shape
        world, kernels, learned = model.world, model.kernels, self.totals.get(TERM_OUTPUT)
        own = own_hidden.new_zeros(share, model.architecture.table_width)
        own[:, :wide], own[:, wide] = own_hidden, 1
        hidden = world.gather(own, block.height)
        total = model.zeros(*hidden.shape)
        for name, table in self.outputs.items():
            lines = self.batch.sparse[name].lines[block.number]
            gains, (a, b) = model.gains_of(TERM_OUTPUT, lines), self.objective.terms[name].slopes
            left = self.hidden.keep(name, lines, hidden, gains)
            targets = self.targets[name].rows(lines.span)
            by_line = lines.accumulator(total)
            kernels.sddmm(targets, left, table.working, a, b, self.found[name], by_line)
            lines.collect(by_line, gains, total)
            lines.add_gains_gradient(by_line, hidden, learned)
        total = world.sum_to_share(total, model.precision)

        for side, pull in self.pulls.items():
            lines = block.own_lines if side == STRUCTURE and model.gains else Lines(block.own)
            gains = model.gains_of(TERM_OUTPUT, lines)
            left = lines.spread(own, gains)
            turn = in_turn(first, self.update.step, self.turns)
            grams.add(lines.of_rows(left, turn), self.totals[side], self.turns)
            by_line = reduce(kernels.matmul, pull, left)
            lines.add_gains_gradient(by_line, own, learned)
            lines.collect(by_line, gains, total)
        return total[:, :wide].to(model.precision)

    def descend(self) -> dict[str, Loss]:
        model, losses = self.model, {}
        totals = model.world.sum_each(self.totals)
        factors = {side: grams.factors(2 * totals[side], self.rank) for side in self.pulls}
        penalty = model.zeros().double()
        for name, table in self.outputs.items():
            term, side = self.objective.terms[name], self.side[name]
            loss, residuals = sparse_loss(self.found.pop(name), self.targets[name].values, term)
            losses[name] = Loss(
                loss.value + dot(self.table_grams[name], totals[side]), loss.at_zero
            )
            gradient = TableGradient(
                self.batch.sparse[name].entries.by_column(residuals),
                self.hidden[name],
                [*factors[side][:-1], term.weight * factors[side][-1]],
                totals[side].diagonal(),
                self._turns(table.layout.height),
            )
            penalty += table.descend(gradient, self.update)
        if self.batch.dense is not None:
            losses[ATTRIBUTES] = self.dense_loss
        for name, values in self.inputs.items():
            inputs = self.batch.sparse[name].entries.by_column(values.to(model.zeros().dtype))
            gradient = TableGradient(inputs, self.sums_gradient[name])
            penalty += model.weights[f"{name}_input"].descend(gradient, self.update)
        layers = {name: parameter.grad for name, parameter in model.middle.matrices.items()}
        model.middle.zero_grad()
        for name, whole in layers.items():
            # Every rank has the same penalty here, and the ranks' parts are summed.
            penalty += model.weights[name].descend(whole, self.update) / model.world.size
        slower = self.update.learning_rate * self.update.constants.gain_rate
        for name, gains in model.gains.items():
            gains.descend(totals[name], replace(self.update, learning_rate=slower))
        return losses | {PENALTY: Loss(penalty, torch.zeros_like(penalty))}


class _Kept:
    """A matrix with a row for each line of a sparse part, filled block by block."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._matrices: dict[str | None, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._matrices[self._key(name)]

    def keep(self, name: str, lines: Lines, by_row: Tensor, gains: Tensor | None) -> Tensor:
        by_line, key = lines.spread(by_row, gains), self._key(name)
        if len(self._batch.blocks) == 1:
            return self._matrices.setdefault(key, by_line)
        if key not in self._matrices:
            height = self._batch.sparse[name].entries.by_row.height
            self._matrices[key] = by_line.new_empty(height, by_line.shape[1])
        return self._matrices[key][lines.span].copy_(by_line)

    def _key(self, name: str) -> str | None:
        """Parts whose lines are the batch's rows share one matrix."""
        return None if self._batch.sparse[name].lines[0].rows is None else name


def _present(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True) != 0
