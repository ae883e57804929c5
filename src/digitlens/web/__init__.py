"""The web page and HTTP API over `digitlens.review`. The package has no public Python API."""

__all__: list[str] = []
