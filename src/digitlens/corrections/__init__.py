"""The store of review decisions, and their overlay on a page. The package has no public API."""

__all__: list[str] = []
