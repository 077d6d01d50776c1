"""What true labels are worth: teach one network H on diamond-square and one on fBm.

Both are tested on exact fBm, beside the classical estimator. On a CPU this takes a few minutes:

    terrain run config/examples/training.yaml
    python examples/train_hurst.py results/training
"""

import argparse
import sys

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

import terrain_pipeline as tp

TEACHERS, TRUTH = ("diamond_square", "fbm"), "fbm_exact"
BANDS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
BATCH = 64


class HurstNet(nn.Module):
    """Three convolutions over a tile's gradients, averaged over the tile."""

    def __init__(self) -> None:
        super().__init__()
        layers = []
        for before, after, stride in ((2, 16, 1), (16, 32, 2), (32, 32, 2)):
            layers += [nn.Conv2d(before, after, 3, stride), nn.ReLU()]
        self.features = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, elevation: torch.Tensor) -> torch.Tensor:
        gradients = torch.cat([elevation.diff(dim=2)[..., 1:], elevation.diff(dim=3)[:, :, 1:]], 1)
        # Only texture is left to learn from: the size of the gradients is divided out.
        gradients = gradients / gradients.std(dim=(1, 2, 3), keepdim=True)
        return 0.5 + self.head(self.features(gradients).mean(dim=(2, 3))).squeeze(1)


def train(path: str, generator: str, epochs: int) -> HurstNet:
    torch.manual_seed(0)
    tiles = tp.TerrainDataset(path, "train", generators=generator, augment=True)
    loader = DataLoader(tiles, batch_size=BATCH, shuffle=True)
    network = HurstNet()
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, epochs * len(loader))
    for epoch in range(epochs):
        tiles.set_epoch(epoch)
        losses = []
        for batch in loader:
            loss = nn.functional.mse_loss(network(batch["elevation"]), batch["hurst"])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        print(f"{generator}, epoch {epoch + 1}: RMSE {np.mean(losses) ** 0.5:.3f}", file=sys.stderr)
    return network


@torch.no_grad()
def errors(path: str, generator: str, network: HurstNet | None) -> tuple[np.ndarray, np.ndarray]:
    """The label of each test tile, and the error of the network, or else of `hurst_estimate`."""
    labels, guesses = [], []
    for batch in DataLoader(tp.TerrainDataset(path, "test", generators=generator), BATCH):
        labels.append(batch["hurst"])
        guesses.append(batch["hurst_estimate"] if network is None else network(batch["elevation"]))
    return torch.cat(labels).numpy(), (torch.cat(guesses) - torch.cat(labels)).numpy()


def row(path: str, name: str, generator: str, network: HurstNet | None) -> str:
    own = f"{np.sqrt(np.mean(errors(path, generator, network)[1] ** 2)):.3f}" if network else ""
    hurst, error = errors(path, TRUTH, network)
    bands = np.digitize(hurst, BANDS[1:-1])
    biases = [f"{error[bands == i].mean():+.3f}" if i in bands else "" for i in range(5)]
    return f"| {' | '.join([name, own, f'{np.sqrt(np.mean(error**2)):.3f}', *biases])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", default="results/training", help="the run's folder")
    parser.add_argument("--epochs", type=int, default=5, help="passes over the training split")
    parser.add_argument("--threads", type=int, default=1, help="PyTorch's threads")
    arguments = parser.parse_args()
    if min(arguments.epochs, arguments.threads) < 1:
        parser.error("--epochs and --threads must be 1 or more")
    path = arguments.path
    try:
        tp.TerrainDataset(path, "test", generators=[*TEACHERS, TRUTH], statistics="hurst_estimate")
    except (OSError, ValueError) as error:
        parser.error(f"{error}. First: terrain run config/examples/training.yaml")
    torch.set_num_threads(arguments.threads)

    rows = [
        row(path, f"network trained on `{name}`", name, train(path, name, arguments.epochs))
        for name in TEACHERS
    ]
    rows.append(row(path, "`hurst_estimate`", TRUTH, None))
    bands = " | ".join(f"Bias, H {low:g} to {low + 0.2:.1f}" for low in BANDS[:-1])
    print(f"| Estimator | RMSE on its own generator | RMSE on `{TRUTH}` | {bands} |")
    print("|---|" + "--:|" * 7, *rows, sep="\n")


if __name__ == "__main__":
    main()
