"""SAGE2VEC: the equations, and one training step.

The encoder maps row i of M = D^-1/2 (A + I) D^-1/2 through tanh layers to a code. The decoder
mirrors it, and its linear output s_ij = h_i·w_j rebuilds the targets t = [M, Z]:

    loss = Σ_terms weight · ‖(s − t) ⊙ C‖² + γ Σ ‖W‖²,   C = β where t ≠ 0, else 1

For a sparse term the B×N output is never formed. Counting every target as zero, and then
correcting those that are not, is exact:

    ‖(s − t) ⊙ C‖² = ⟨HᵀH, WᵀW⟩ + Σ_{t_ij ≠ 0} [β² (s_ij − t_ij)² − s_ij²]

With R_ij = 2 [β² (s_ij − t_ij) − s_ij] at the non-zeros, the gradients are

    ∂/∂H = 2 H WᵀW + R W        ∂/∂W = 2 W HᵀH + Rᵀ H
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE, Batch
from bigs2v.model.kernels import kernels_for
from bigs2v.model.middle import Middle, replicate
from bigs2v.model.randomness import Dropout
from bigs2v.model.sparse import Csr, Entries
from bigs2v.model.weights import Update, Weights
from bigs2v.support.ranges import blocks, length

PENALTY = "penalty"
GRAM_BLOCK_ROWS = 1 << 15


@dataclass(frozen=True)
class Term:
    """How one part of [M, Z] counts in the loss."""

    beta: float
    weight: float = 1.0


@dataclass(frozen=True)
class Objective:
    terms: Mapping[str, Term]
    # None is exact. Otherwise WᵀW is estimated from at most this many output columns,
    gram_columns: int | None = None
    # and in ∂/∂W, a far wider HᵀH is cut to this many leading directions.
    gram_rank: int | None = None


@dataclass(frozen=True)
class Loss:
    """A term's value, beside what an all-zero output would have scored."""

    value: Tensor
    at_zero: Tensor


class Autoencoder:
    def __init__(self, architecture: Architecture, world: World, precision: torch.dtype) -> None:
        self.architecture, self.world, self.precision = architecture, world, precision
        self.kernels = kernels_for(world.device)
        self.weights = {
            name: Weights(layout, world.device, precision)
            for name, layout in architecture.layouts(world).items()
        }
        replicas = {name: w for name, w in self.weights.items() if w.layout.shard is None}
        self.middle = Middle(replicas, architecture.depth, precision)
        self._replicated = replicate(self.middle, world)

    @torch.no_grad()
    def encode(self, batch: Batch) -> list[Tensor]:
        """The codes of this rank's share of the batch, as parts that add up to them.

        The first is what a node's edges add, and any second what its attributes alone give.
        A part is zero where the node has no such input.
        """
        inputs = {term: entries.by_row.values for term, entries in batch.sparse.items()}
        by_edges = self._first_layer(batch, {STRUCTURE: inputs.pop(STRUCTURE)})
        if not self.architecture.reads_attributes:
            return [self.middle.encode(by_edges, None) * _present(by_edges)]
        sums = self._first_layer(batch, inputs)
        own = self.middle.encode(sums, batch.dense)
        linked = self.middle.encode(sums + by_edges, batch.dense) - own
        return [linked, own * _present(sums if batch.dense is None else batch.dense)]

    @torch.enable_grad()
    def step(
        self, batch: Batch, objective: Objective, dropout: Dropout, update: Update
    ) -> dict[str, Loss]:
        """Learn from one batch. Returns this rank's part of each term, as it was before."""
        world, count = self.world, length(batch.rows)
        inputs, dense_input = self._drop(batch, dropout)
        sums = self._first_layer(batch, inputs).requires_grad_()
        own_hidden, rebuilt = self._replicated(sums, dense_input)

        losses, penalty, hidden_gradient = self._learn_output_tables(
            batch, own_hidden.detach(), objective, update
        )
        outputs, gradients = [own_hidden], [hidden_gradient]
        if batch.dense is not None:
            losses[ATTRIBUTES], rebuilt_gradient = _dense_term(
                rebuilt.detach(), batch.dense, objective.terms[ATTRIBUTES]
            )
            outputs.append(rebuilt)
            gradients.append(rebuilt_gradient)
        torch.autograd.backward(outputs, gradients)

        assert sums.grad is not None
        sums_gradient = world.gather(sums.grad, count)
        penalty += self._learn_middle(update)
        for term, values in inputs.items():
            if table := self.weights.get(f"{term}_input"):
                penalty += self._learn_input_table(
                    table, batch.sparse[term].by_column(values), sums_gradient, update
                )
        return losses | {PENALTY: Loss(penalty, torch.zeros_like(penalty))}

    def _drop(self, batch: Batch, dropout: Dropout) -> tuple[dict[str, Tensor], Tensor | None]:
        inputs = {
            term: dropout.sparse(entries.by_row, term, batch.rows, table.layout.rows)
            for term, entries in batch.sparse.items()
            if (table := self.weights.get(f"{term}_input"))
        }
        if batch.dense is None or not self.architecture.attribute_route:
            return inputs, batch.dense
        return inputs, dropout.dense(batch.dense, ATTRIBUTES, self.world.share_of(batch.rows))

    def _first_layer(self, batch: Batch, inputs: Mapping[str, Tensor]) -> Tensor:
        """Sparse inputs times their tables, summed over ranks, for this rank's share of rows."""
        sums = self._zeros(length(batch.rows), self.architecture.widths[0])
        for term, values in inputs.items():
            if table := self.weights.get(f"{term}_input"):
                rows = batch.sparse[term].by_row.with_values(values.to(sums.dtype))
                self.kernels.spmm(rows, table.working, sums)
        return self.world.sum_to_share(sums, self.precision).to(self.precision)

    def _learn_output_tables(
        self, batch: Batch, own_hidden: Tensor, objective: Objective, update: Update
    ) -> tuple[dict[str, Loss], Tensor, Tensor]:
        """Update the sparse terms' output tables. Returns their losses, penalty and ∂loss/∂H."""
        world, (share, wide) = self.world, own_hidden.shape
        own = own_hidden.new_zeros(share, self.architecture.table_width)
        own[:, :wide], own[:, wide] = own_hidden, 1
        hidden = world.gather(own, length(batch.rows))
        hidden_gram = world.sum(self._gram(own))
        factors = _factors(2 * hidden_gram, objective.gram_rank)
        table_gram = torch.zeros_like(hidden_gram)
        hidden_gradient = self._zeros(*hidden.shape)
        losses, penalty = {}, self._zeros().double()
        for name, entries in batch.sparse.items():
            term, table = objective.terms[name], self.weights[f"{name}_output"]
            residuals, loss = self._non_zeros(entries, hidden, table, term, hidden_gradient)
            gram = term.weight * self._table_gram(table, objective.gram_columns, update.step)
            table_gram += gram
            losses[name] = replace(loss, value=loss.value + _dot(gram, hidden_gram))
            weighted = [*factors[:-1], term.weight * factors[-1]]
            penalty += self._learn_output_table(
                table, entries.by_column(residuals), hidden, weighted, update
            )
        hidden_gradient = world.sum_to_share(hidden_gradient, self.precision).to(self.precision)
        hidden_gradient += self.kernels.matmul(own, (2 * world.sum(table_gram)).to(self.precision))
        return losses, penalty, hidden_gradient[:, :wide]

    def _non_zeros(
        self, entries: Entries, hidden: Tensor, table: Weights, term: Term, hidden_gradient: Tensor
    ) -> tuple[Tensor, Loss]:
        """R, and the non-zeros' part of the loss. Adds R W to `hidden_gradient`."""
        t = entries.by_row.values.to(table.value.dtype)
        a, b = 2 * term.weight * (term.beta**2 - 1), 2 * term.weight * term.beta**2
        s = self.kernels.sddmm(
            entries.by_row.with_values(t), hidden, table.working, a, b, hidden_gradient
        )
        at_zero = b / 2 * _dot(t, t)
        loss = Loss(a / 2 * _dot(s, s) - b * _dot(s, t) + at_zero, at_zero)
        return s.mul_(a).sub_(t, alpha=b), loss

    def _learn_output_table(
        self, table: Weights, residuals: Csr, hidden: Tensor, factors: list[Tensor], update: Update
    ) -> Tensor:
        """The product of `factors` is 2 HᵀH."""
        factors = [factor.to(self.precision) for factor in factors]

        def gradient(rows: slice, out: Tensor) -> None:
            as_zeros = reduce(self.kernels.matmul, factors, table.working[rows])
            self.kernels.spmm(residuals.rows(rows), hidden, out.copy_(as_zeros))

        return table.descend(gradient, update)

    def _learn_input_table(
        self, table: Weights, inputs: Csr, sums_gradient: Tensor, update: Update
    ) -> Tensor:
        inputs = inputs.with_values(inputs.values.to(table.value.dtype))
        return table.descend(
            lambda rows, out: self.kernels.spmm(inputs.rows(rows), sums_gradient, out.zero_()),
            update,
        )

    def _learn_middle(self, update: Update) -> Tensor:
        penalty = self._zeros().double()
        for name, parameter in self.middle.matrices.items():
            penalty += self.weights[name].descend(
                lambda rows, out, whole=parameter.grad: out.copy_(whole[rows]),  # type: ignore[misc]
                update,
            )
            parameter.grad = None
        # Every rank has the same penalty here, and the ranks' parts are summed.
        return penalty / self.world.size

    def _table_gram(self, table: Weights, sampled: int | None, step: int) -> Tensor:
        """This shard's part of WᵀW: exact, or from every k-th column of a large table in turn."""
        height, first = table.layout.height, table.layout.rows.start
        stride = -(-height // (sampled or height))
        return stride * self._gram(table.working[(step - first) % stride :: stride])

    def _gram(self, matrix: Tensor) -> Tensor:
        gram = self._zeros(matrix.shape[1], matrix.shape[1])
        for rows in blocks(len(matrix), GRAM_BLOCK_ROWS):
            gram += self.kernels.matmul(matrix[rows].T, matrix[rows])
        return gram

    def _zeros(self, *shape: int) -> Tensor:
        return self.weights["bias_0"].value.new_zeros(shape)


def _present(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True) != 0


def _factors(gram: Tensor, rank: int | None) -> list[Tensor]:
    """Matrices whose product is `gram`, or nearly.

    A wide hidden layer that is fed by a narrow code varies in few directions. Two thin factors
    then stand for its Gram matrix, and a table times those costs a fraction.
    """
    if rank is None or 3 * rank > len(gram):
        return [gram]
    basis = torch.linalg.qr(gram.double() @ gram[:, :rank].double()).Q.to(gram.dtype)
    return [basis.contiguous(), basis.T @ gram]


def _dense_term(rebuilt: Tensor, target: Tensor, term: Term) -> tuple[Loss, Tensor]:
    """The loss of dense attributes, and its gradient."""
    error, at_zero = rebuilt - target, term.weight * term.beta**2 * _squares(target)
    if term.beta == 1:
        return Loss(term.weight * _squares(error), at_zero), error.mul_(2 * term.weight)
    cost = torch.ones_like(error).masked_fill_(target != 0, term.beta)
    loss = Loss(term.weight * _squares(error.mul_(cost)), at_zero)
    return loss, error.mul_(cost).mul_(2 * term.weight)


def _squares(matrix: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrix, dim=1).double().square().sum()


def _dot(left: Tensor, right: Tensor) -> Tensor:
    """In float64, since the loss's terms cancel near a good fit."""
    return left.flatten().double() @ right.flatten().double()
