"""The denoising autoencoder: x + noise → tanh encoder → tanh decoder → x."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from bigs2v.support.seeds import generator

BATCH_ROWS = 256
LEARNING_RATE = 0.01
BLOCK_ROWS = 1 << 12


class _Dropout(nn.Module):
    """Unlike torch's, it has a generator, so that several networks can learn at once."""

    def __init__(self, rate: float, draws: torch.Generator) -> None:
        super().__init__()
        self.kept, self.draws = 1 - rate, draws

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or self.kept == 1:
            return inputs
        mask = torch.empty_like(inputs).bernoulli_(self.kept, generator=self.draws)
        return inputs * mask.div_(self.kept)


class Denoiser(nn.Module):
    """Every layer is as wide as the input."""

    def __init__(self, width: int, layers: int, dropout: float, draws: torch.Generator) -> None:
        super().__init__()

        def linear(bias: bool) -> nn.Module:
            layer = nn.Linear(width, width, bias)
            for weights in layer.parameters():
                nn.init.uniform_(weights, -(width**-0.5), width**-0.5, draws)
            return layer

        def hidden() -> nn.Module:
            # The normalisation has a bias.
            parts = linear(bias=False), nn.BatchNorm1d(width), nn.Tanh(), _Dropout(dropout, draws)
            return nn.Sequential(*parts)

        self.encoder = nn.Sequential(*(hidden() for _ in range(layers)))
        self.decoder = nn.Sequential(
            *(hidden() for _ in range(layers - 1)), linear(bias=True), nn.Tanh()
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.decoder(self.encoder(inputs))

    @torch.no_grad()
    def outputs(self, inputs: Tensor, kind: str) -> Tensor:
        """The `code` or the `reconstruction` of each row."""
        network, outputs = self.encoder if kind == "code" else self, torch.empty_like(inputs)
        for block, out in zip(inputs.split(BLOCK_ROWS), outputs.split(BLOCK_ROWS), strict=True):
            out.copy_(network(block))
        return outputs


def fit(
    inputs: Tensor, noise: float, dropout: float, layers: int, steps: int, seed: int
) -> Denoiser:
    """`inputs` lie in [-1, 1]. The network is small, so more rows need no more steps."""
    draws = torch.Generator().manual_seed(int(generator(seed, "denoiser").integers(2**62)))
    model = Denoiser(inputs.shape[1], layers, dropout, draws)
    adam = torch.optim.Adam(model.parameters(), fused=True)
    for step in range(steps):
        adam.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / steps))
        clean = inputs[torch.randint(len(inputs), (BATCH_ROWS,), generator=draws)]
        noisy = clean + noise * torch.randn(clean.shape, generator=draws)
        adam.zero_grad()
        mse_loss(model(noisy), clean).backward()
        adam.step()
    return model.eval()
