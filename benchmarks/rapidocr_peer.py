"""Print RapidOCR's reading of each image as a JSON string: rapidocr_peer.py page|crop IMAGE...

engines.py runs this with the Python of RapidOCR's own environment.
"""

import json
import sys

from rapidocr import RapidOCR


def sort_into_lines(result) -> str:
    """Group RapidOCR's boxes into lines: a box joins the previous line if its centre is within that line's last box."""
    lines: list[list] = []
    for box, text in sorted(zip(result.boxes, result.txts, strict=True), key=lambda item: item[0][:, 1].mean()):
        if not lines or box[:, 1].mean() > lines[-1][-1][0][:, 1].max():
            lines.append([])
        lines[-1].append((box, text))
    return "\n".join(" ".join(text for _, text in sorted(line, key=lambda item: item[0][0, 0])) for line in lines)


mode, *paths = sys.argv[1:]
engine = RapidOCR(
    params={"Global.log_level": "critical", "Global.use_det": mode == "page", "Global.use_cls": mode == "page"}
)
for path in paths:
    try:
        result = engine(path)
    except Exception as error:  # a file that it can't open counts as a miss
        print(path, error, file=sys.stderr)
        result = None
    texts = getattr(result, "txts", None)
    print(json.dumps("" if not texts else sort_into_lines(result) if mode == "page" else " ".join(texts)))
