"""The denoising autoencoder: x + noise → tanh encoder → tanh decoder → x."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from bigs2v.support.seeds import generator

BATCH_ROWS = 256
LEARNING_RATE = 0.01
BLOCK_ROWS = 1 << 12


class Denoiser(nn.Module):
    """Every layer is as wide as the input."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()

        def hidden() -> nn.Module:
            linear = nn.Linear(width, width, bias=False)  # the normalisation has one
            return nn.Sequential(linear, nn.BatchNorm1d(width), nn.Tanh(), nn.Dropout(dropout))

        self.encoder = nn.Sequential(*(hidden() for _ in range(layers)))
        self.decoder = nn.Sequential(
            *(hidden() for _ in range(layers - 1)), nn.Linear(width, width), nn.Tanh()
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
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(generator(seed, "denoiser").integers(2**62)))
        model = Denoiser(inputs.shape[1], layers, dropout)
        adam = torch.optim.Adam(model.parameters(), fused=True)
        for step in range(steps):
            adam.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / steps))
            clean = inputs[torch.randint(len(inputs), (BATCH_ROWS,))]
            adam.zero_grad()
            mse_loss(model(clean + noise * torch.randn_like(clean)), clean).backward()
            adam.step()
    return model.eval()
