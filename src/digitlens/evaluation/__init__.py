"""Training, scoring, comparing and tuning classifiers, and checking their data. `digitlens` exports its functions."""

__all__: list[str] = []
