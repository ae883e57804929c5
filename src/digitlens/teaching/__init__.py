"""Fine-tuning of the recogniser on a user's labelled images. The entry point is `digitlens.teaching.teach.teach`."""

__all__ = ["teach"]
