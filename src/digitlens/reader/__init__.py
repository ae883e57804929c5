"""The OCR pipeline: text detection, recognition, reading order and tables.

Its public names are `digitlens.Reader` and `digitlens.read`. Importing this package loads no model or library.
"""

__all__: list[str] = []
