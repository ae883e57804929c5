"""The text detector and its loss."""

from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from digitlens.nets.layers import Residual, build_convolution


class DetectorNet(nn.Module):
    """Pages (n, 1, h, w) to maps (n, 6, h / 4, w / 4).

    The maps are: logits of a word's core, of text too small for this scale and of sideways text; the distance
    down to the text's centre line, in text heights; the log of that height over the best one; and the slope.
    """

    def __init__(self, channels: tuple[int, int, int, int] = (16, 32, 48, 80)) -> None:
        super().__init__()
        stem, fine, middle, coarse = channels
        self.fine = nn.Sequential(
            build_convolution(1, stem, (4, 4), (2, 2), padding=(1, 1)),
            build_convolution(stem, fine, (4, 4), (2, 2), padding=(1, 1)),
        )
        self.middle = nn.Sequential(build_convolution(fine, middle, stride=(2, 2)), Residual(middle))
        self.coarse = nn.Sequential(
            build_convolution(middle, coarse, stride=(2, 2)),
            *(Residual(coarse, dilation=dilation) for dilation in (1, 2)),
            build_convolution(coarse, middle, (1, 1)),
        )
        self.merge = nn.Sequential(Residual(middle), build_convolution(middle, fine, (1, 1)))
        self.head = nn.Sequential(build_convolution(fine, fine), nn.Conv2d(fine, 6, 1))

    def forward(self, pages: Tensor) -> Tensor:
        fine = self.fine(pages)
        middle = self.middle(fine)
        middle = self.merge(middle + functional.interpolate(self.coarse(middle), scale_factor=2.0))
        return self.head(fine + functional.interpolate(middle, scale_factor=2.0))


class PageBatch(NamedTuple):
    """NumPy arrays, which the trainer converts to tensors."""

    pages: Any  # (n, 1, h, w)
    targets: Any  # shaped like the maps
    weights: Any  # likewise; 0 where a map is not supervised


def compute_detector_loss(network: nn.Module, batch: PageBatch) -> Tensor:
    """Return the weighted cross-entropy of the presence maps plus the smooth L1 loss of the geometry maps."""
    maps, targets, weights = network(batch.pages).float(), batch.targets, batch.weights
    # Real pages hold far more background than these tiles, so false positives away from text weigh more.
    near_text = functional.max_pool2d(targets[:, :3].amax(1, keepdim=True), 5, 1, 2)
    presence_weights = weights[:, :3] * (3 - 2 * near_text)
    presence = functional.binary_cross_entropy_with_logits(maps[:, :3], targets[:, :3], presence_weights)
    geometry = functional.smooth_l1_loss(maps[:, 3:], targets[:, 3:], reduction="none", beta=0.05) * weights[:, 3:]
    return 10 * presence + 3 * geometry.sum() / weights[:, 3:].sum().clamp(min=1)
