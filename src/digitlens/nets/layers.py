"""Building blocks that the networks share."""

from torch import Tensor, nn

Pair = tuple[int, int]


def build_convolution(
    input_channels: int,
    output_channels: int,
    kernel: Pair = (3, 3),
    stride: Pair = (1, 1),
    dilation: int = 1,
    padding: Pair | None = None,
) -> nn.Sequential:
    """Return a convolution, batch norm and ReLU. The default `padding` preserves the size at stride 1."""
    padding = padding or (kernel[0] // 2 * dilation, kernel[1] // 2 * dilation)
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    """One convolution with batch norm, added to its input."""

    def __init__(self, channels: int, kernel: Pair = (3, 3), dilation: int = 1) -> None:
        super().__init__()
        self.body = build_convolution(channels, channels, kernel, dilation=dilation)[:2]
        nn.init.constant_(self.body.get_parameter("1.weight"), 0.5)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.body(features)).relu_()
