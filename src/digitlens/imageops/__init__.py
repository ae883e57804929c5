"""Array-level image operations: normalisation, warps and morphology. This package is internal."""

__all__: list[str] = []
