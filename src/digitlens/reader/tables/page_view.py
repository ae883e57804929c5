"""A page as the table stages see it: dewarped, at a fixed scale, with its tokens and ruling lines."""

import math
import re
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from digitlens.document.records import Token
from digitlens.imageops.morphology import create_box_kernel
from digitlens.imageops.token_graph import MASK_SCALE, PageGeometry
from digitlens.imageops.warps import MeshWarp, create_mesh_nodes, halve_image
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.tables.boundaries import Axis
from digitlens.reader.tables.dewarping import TEXT_HEIGHT, DewarpedPage
from digitlens.reader.tables.ruling_lines import RulingLines, detect_straight_edges, downsample_lines, draw_text_mask
from digitlens.reader.tables.token_boxes import TokenBoxes

LEADER = re.compile(r"[.·…]|[.·… ]{4,}")
_TYPED_LINE = re.compile(r"[-_=—]{6,}")
_MAX_MASK_PIXELS = 4_000_000


class PageView:
    """`warp` maps the view to the page. `token_boxes` and `text_height` are in its pixels.

    `geometry` is the same in text heights. `dewarped` and `ruling_lines` are None for a born-digital page, which
    needs no dewarping and whose cells are never recognised again.
    """

    def __init__(self, page: RecognisedPage) -> None:
        boxes = TokenBoxes.from_tokens(page.tokens)
        self.dewarped: DewarpedPage | None = None
        self.ruling_lines: RulingLines | None = None
        if page.graphics is not None:
            scale = min(TEXT_HEIGHT / boxes.text_height, math.sqrt(2 * _MAX_MASK_PIXELS / page.graphics.size))
            self.warp = MeshWarp(create_mesh_nodes(*np.multiply(page.graphics.shape[::-1], scale)) / scale)
            self.token_boxes, self.text_height = boxes.scale(scale), boxes.text_height * scale
            reduced = halve_image(page.graphics)
            size = np.multiply(page.graphics.shape[::-1], scale)
            lines = [detect_straight_edges(reduced, round(0.6 * boxes.text_height))]
        else:
            self.warp = self.dewarped = dewarped = DewarpedPage(page.image, boxes, page.skew)
            self.token_boxes, self.text_height = dewarped.token_boxes, dewarped.token_boxes.text_height
            legible = self.token_boxes[self.token_boxes.character_confidence > 0.3]
            self.ruling_lines = RulingLines(dewarped.image, dewarped.page_mask, legible)
            size = np.array(dewarped.image.shape[::-1])
            is_ignored = draw_text_mask(dewarped.image.shape, legible, margin=3) | (1 - dewarped.page_mask)
            # Closing removes dark text and lines, which leaves shading and the light lines on it.
            shading = cv2.morphologyEx(halve_image(dewarped.image), cv2.MORPH_CLOSE, create_box_kernel(7, 7))
            edges = detect_straight_edges(shading, 2 * TEXT_HEIGHT, halve_image(is_ignored))
            lines = [edges, (self.ruling_lines.horizontal, self.ruling_lines.vertical)]
        self.text_height = max(self.text_height, MASK_SCALE * math.sqrt(size.prod() / _MAX_MASK_PIXELS))
        mask_size = np.rint(size * MASK_SCALE / self.text_height).astype(int).clip(4).tolist()
        self.geometry = self._build_geometry(page.tokens, *downsample_lines(lines, mask_size))

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        return Axis.from_page(self.geometry)

    def _build_geometry(self, tokens: Sequence[Token], horizontal: np.ndarray, vertical: np.ndarray) -> PageGeometry:
        """Return the geometry without leader dots, and with rows of typed dashes as lines."""
        texts = [tokens[index].text for index in self.token_boxes.index.tolist()]
        corners = self.token_boxes.corners / self.text_height
        is_typed_line = np.array([_TYPED_LINE.fullmatch(text) is not None for text in texts], bool)
        for left, top, right, bottom in (corners[is_typed_line] * MASK_SCALE).astype(int).tolist():
            cv2.line(horizontal, (left, (top + bottom) // 2), (right, (top + bottom) // 2), 1)
        is_kept = ~is_typed_line & np.array([LEADER.fullmatch(text) is None for text in texts], bool)
        kept = self.token_boxes[is_kept]
        kept_texts = [tokens[index].text for index in kept.index.tolist()]
        return PageGeometry(
            kept_texts, corners[is_kept], kept.is_number, kept.character_confidence, horizontal > 0, vertical > 0
        )
