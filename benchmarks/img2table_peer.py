"""Time img2table with RapidOCR on each image, after a warm-up: img2table_peer.py IMAGE...

tables.py runs this with the Python of img2table's own environment. It prints a JSON line for each image.
"""

import json
import sys
import time

import cv2
from img2table.document import Image
from img2table.ocr import RapidOCR
from rapidocr import LangRec

cv2.setNumThreads(1)
# The Chinese and English recogniser is the one that RapidOCR's wheel includes.
ocr = RapidOCR(
    {"Global.log_level": "critical", "Rec.lang_type": LangRec.CH, "EngineConfig.onnxruntime.intra_op_num_threads": 1}
)
for index, path in enumerate([sys.argv[1], *sys.argv[1:]]):
    start = time.process_time()
    tables = Image(path).extract_tables(ocr, borderless_tables=True)
    seconds = time.process_time() - start
    if index:
        cell_count = sum(bool(cell.value) for table in tables for row in table.content.values() for cell in row)
        print(json.dumps({"seconds": seconds, "cell_count": cell_count}), flush=True)
