"""Image classification networks: a thin one for CPUs, and Matuzas' architecture."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from digitlens.nets.export import load_weights
from digitlens.nets.layers import Pair, build_convolution

_MATUZAS_WIDTH, _REDUCTION = 128, 32


class ThinNet(nn.Module):
    """A small CNN that runs at half and then quarter resolution. Both sides of `size` must be even."""

    def __init__(self, channels: int, size: Pair, class_count: int, width: int, depth: int) -> None:
        super().__init__()
        # Images of 20 pixels or more need no padding here, which saves a quarter of the computation.
        padding = (0, 0) if min(size) >= 20 else None
        self.body = nn.Sequential(
            build_convolution(4 * channels, width),
            build_convolution(width, width, padding=padding),
            build_convolution(width, 2 * width, stride=(2, 2)),
            *(build_convolution(2 * width, 2 * width) for _ in range(depth)),
            build_convolution(2 * width, 4 * width, padding=padding),
        )
        self.classify = nn.Linear(4 * width, class_count)

    def forward(self, images: Tensor) -> Tensor:
        # Space-to-depth: one channel has no channels-last layout and would select slower kernels.
        subsampled = torch.cat([images[:, :, top::2, left::2] for top in (0, 1) for left in (0, 1)], 1)
        return self.classify(self.body(subsampled.contiguous(memory_format=torch.channels_last)).mean((2, 3)))


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = channels // _REDUCTION
        self.gate = nn.Sequential(
            nn.Linear(channels, hidden_channels), nn.ReLU(), nn.Linear(hidden_channels, channels), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features.mean((2, 3)))[:, :, None, None]


class MatuzasNet(nn.Module):
    """The published architecture, with Keras' weight initialisation and batch norm constants."""

    def __init__(self, channels: int, size: Pair, class_count: int, momentum: float = 0.01) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for block in range(3):
            for _ in range(3):
                self.body.extend([nn.Conv2d(channels, _MATUZAS_WIDTH, 3, padding=1), nn.ReLU(inplace=True)])
                channels = _MATUZAS_WIDTH
            self.body.extend([nn.BatchNorm2d(channels, eps=1e-3, momentum=momentum), SqueezeExcitation(channels)])
            if block and min(size) >= 2**block:
                self.body.append(nn.AvgPool2d(2))
        self.classify = nn.Linear(2 * channels, class_count, bias=False)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        features = self.body(images)
        return self.classify(torch.cat([features.amax((2, 3)), features.mean((2, 3))], 1))


def build_classifier(
    architecture: str, shape: tuple[int, ...], class_count: int, width: int, depth: int, momentum: float = 0.01
) -> nn.Module:
    """Return an untrained network for images of `shape`, which is (channels, height, width)."""
    if architecture == "thin":
        return ThinNet(shape[0], (shape[1], shape[2]), class_count, width, depth)
    return MatuzasNet(shape[0], (shape[1], shape[2]), class_count, momentum)


def load_predictor(network: nn.Module, exported: bytes, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """Fill `network` with the weights in `exported`, and return a function from images to logits on `device`."""
    load_weights(network, exported)
    network.to(device).eval()

    @torch.no_grad()
    def compute_logits(images: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(images).to(device)).cpu().numpy()

    return compute_logits
