"""Augments a batch of normalised lines on its device, so that a sample that is drawn again differs from before."""

import torch
from torch import Tensor
from torch.nn import functional

_AUGMENTED_FRACTION = 0.7
_ELASTIC_CELL = 8  # pixels between the nodes of the displacement field


@torch.no_grad()
def augment_batch(lines: Tensor) -> Tensor:
    """Return `lines` (n, 1, h, w) with a random shear, vertical scale and shift, warp, blur, noise and stroke weight.

    Characters keep their columns on the centre line, so the targets of each time step stay valid.
    """
    count, _, height, width = lines.shape
    device = lines.device
    strength = (torch.rand(count, 1, 1, device=device) < _AUGMENTED_FRACTION).float()
    shear, zoom, shift, elasticity, gamma, gain = (torch.rand(6, count, 1, 1, device=device) * 2 - 1) * strength
    nodes = torch.randn(count, 2, height // _ELASTIC_CELL + 1, width // _ELASTIC_CELL + 1, device=device)
    field = functional.interpolate(nodes, (height, width), mode="bilinear", align_corners=True).float()
    xs = torch.arange(width, device=device) - (width - 1) / 2
    ys = torch.arange(height, device=device)[:, None] - (height - 1) / 2
    source_xs = xs + 0.18 * shear * ys + 0.9 * elasticity * field[:, 0]
    source_ys = ys * (1 + 0.05 * zoom) + 0.8 * shift + 0.7 * elasticity * field[:, 1]
    grid = torch.stack([source_xs * (2 / width), source_ys * (2 / height)], 3)
    warped = functional.grid_sample(lines, grid, mode="bicubic", padding_mode="border", align_corners=False)
    blur, noise = (torch.rand(2, count, 1, 1, 1, device=device) * 2 - 1) * strength[:, None]
    warped = warped.lerp(functional.avg_pool2d(warped, 3, 1, 1, count_include_pad=False), 0.45 * blur)
    warped += 0.05 * noise.clamp(min=0) * torch.randn_like(warped)
    return warped.sign() * warped.abs() ** (0.25 * gamma[:, None]).exp() * (0.15 * gain[:, None]).exp()
