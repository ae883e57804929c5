"""scikit-learn transformers of image stacks."""

from digitlens.features._axes import PrincipalAxes
from digitlens.features._deformations import Deskew, FitBox, InkOnBlack, MomentNormaliser, Resize, Shear
from digitlens.features._gabor import LogGabor
from digitlens.features._patches import PatchCodes
from digitlens.features._pixels import Pixels

__all__ = [
    "Deskew",
    "FitBox",
    "InkOnBlack",
    "LogGabor",
    "MomentNormaliser",
    "PatchCodes",
    "Pixels",
    "PrincipalAxes",
    "Resize",
    "Shear",
]
