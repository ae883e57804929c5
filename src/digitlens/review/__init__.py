"""Reviewing in a work directory: uploads, decisions, audits, forms and training jobs.

`digitlens.review.workspace.Workspace` is the entry point for the server. The package has no public API.
"""

__all__: list[str] = []
