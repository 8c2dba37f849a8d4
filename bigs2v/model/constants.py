"""The `recipe.constants.*` keys: numbers that nobody needs to set, but that shape the vectors.

Runs save them. These defaults are what a run without the key had, so change one in conf/recipe/.
"""

from dataclasses import dataclass


@dataclass
class Constants:
    # A step on a graph with more entries in M and Z sees so much that fewer epochs are needed.
    small_graph_nonzeros: int = 5_000_000
    most_epochs: int = 10
    fewest_epochs: int = 3
    # From edges alone, the warm start leaves little to learn. 0 keeps to the rule above.
    epochs_without_attributes: int = 0
    # An update takes this last part of a fresh run's epochs, and at least one.
    update_share: float = 0.2
    # So many nodes keep a copy of their vector, for an update to align itself with.
    anchor_rows: int = 1 << 14

    # The store is shuffled, so its first rows are a fair sample.
    sample_rows: int = 8192
    # A column has a heavy tail if it strays this many median deviations; a normal one, under 8.
    heavy_tail: float = 20.0
    # No standardised value is larger: the sample may have missed an outlier.
    largest_value: float = 10.0
    # Unless it is set, a term's β is its density to minus this power: 1 where it is dense.
    beta_power: float = 0.3

    # Fewer held-out edges tell nothing, and more tell no more.
    fewest_held_out: int = 30
    most_held_out: int = 20_000
    # A small graph gives up to a sixth of its edges to have so many.
    wanted_held_out: int = 100
    # The start and the finish measure their means and covariances on about so many rows. 0 is all.
    measured_rows: int = 0
    # Rounds of subspace iteration for the start's two sketches.
    structure_iterations: int = 3
    attributes_iterations: int = 4
    # The root mean square of each input's part of a first code. This small, tanh is nearly linear.
    structure_size: float = 0.1
    attributes_size: float = 0.16

    # Learning rates as multiples of the run's, each times the natural size of the matrix's entries.
    structure_rate: float = 2.5
    attributes_rate: float = 1.0
    layer_rate: float = 0.03
    output_rate: float = 5.5
    bias_rate: float = 0.02
    gain_rate: float = 0.25
    # The first layer's part of `recipe.decay`. It holds the start, which should not all fade.
    input_decay: float = 1.0
    # HᵀH and WᵀW keep the code's directions and so many more, if `recipe.gram_rank` is no fewer.
    gram_margin: int | None = None
    # A batch's rows take up to so many turns in HᵀH, and a table's in the gradient W·HᵀH.
    gram_turns: int = 1
    first_moment_decay: float = 0.9
    second_moment_decay: float = 0.999
    epsilon: float = 1e-8

    # The diffusion has so many rounds of one pass, and then rounds of so many, each whitened so.
    short_rounds: int = 4
    round_passes: int = 11
    round_whitening: float = 0.3
    # Averaging over more neighbours leaves too few directions, and whitening restores them.
    # Over fewer, it leaves noise, which a negative power damps.
    neutral_degree: float = 8.0
    most_whitening: float = 0.5
    whitening_floor: float = 1e-4
    # The length of the dimensions of `recipe.plain_attributes`: too short to blur the cosines.
    plain_weight: float = 0.2
    # A node with this multiple of the mean degree has half the largest popularity.
    popular_degree: float = 3.0
