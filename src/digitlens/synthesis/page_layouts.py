"""Page layouts. Each function draws on a `PageCanvas`, with digits about `text_height` pixels tall."""

from itertools import pairwise

import cv2
import numpy as np

from digitlens.synthesis import distractors
from digitlens.synthesis.page_canvas import PageCanvas, compute_text_width
from digitlens.synthesis.rendered_text import RenderedText

_MAX_WORD_COUNT = 150


def draw_paragraph(canvas: PageCanvas, text_height: float) -> None:
    rng = canvas.rng
    is_handwritten = canvas.style in ("hand", "script")
    pitch = text_height * (rng.uniform(1.35, 2.6) if is_handwritten else rng.log_uniform(1.25, 2.3))
    gap, top = rng.log_uniform(0.35, 2), rng.uniform(0, canvas.height * 0.5)
    left, right = rng.uniform(-0.3, 0.4) * canvas.width, rng.uniform(0.7, 1.1) * canvas.width
    for row in range(rng.randint(1, 14)):
        x, y = left, top + row * pitch
        while x < right and y < canvas.height + text_height and len(canvas.words) < _MAX_WORD_COUNT:
            rendered = canvas.sample_text()
            canvas.draw_text(rendered, x, y + text_height * rng.gauss(0, 0.07 * is_handwritten), text_height)
            x += compute_text_width(rendered, text_height) + text_height * gap * rng.uniform(0.85, 1.25)


def _sample_fitting_text(canvas: PageCanvas, text_height: float, max_width: float) -> RenderedText | None:
    """Return a text narrower than `max_width`, or None if four attempts find none."""
    candidates = (canvas.sample_text() for _ in range(4))
    return next((text for text in candidates if compute_text_width(text, text_height) < max_width), None)


def _sample_grid(canvas: PageCanvas, cell_width: float, cell_height: float) -> tuple[list[float], list[float]]:
    """Return the x and y coordinates of the lines of a grid of at most 12 by 14 cells."""
    rng, height, width = canvas.rng, canvas.height, canvas.width
    xs = np.arange(rng.uniform(-cell_width, width * 0.3), width * rng.uniform(0.8, 1.1) + cell_width, cell_width)
    ys = np.arange(rng.uniform(-cell_height, height * 0.3), height * rng.uniform(0.8, 1.1) + cell_height, cell_height)
    return xs[:13].tolist(), ys[:15].tolist()


def _shade_rows(canvas: PageCanvas, xs: list[float], ys: list[float], text_height: float) -> None:
    """Shade alternate rows of a table in flat grey or halftone, or invert its header row."""
    rng, columns = canvas.rng, slice(max(0, round(xs[0])), max(0, round(xs[-1])))
    rows = [slice(max(0, round(top)), max(0, round(bottom))) for top, bottom in pairwise(ys)]
    if rng.bernoulli(0.6):
        shade = np.full_like(canvas.text_layer, rng.randint(15, 100))
        if rng.bernoulli(0.45) and text_height > 12:
            shade = distractors.render_halftone(rng, shade.shape, text_height)
        for row in rows[rng.randint(0, 1) :: 2]:
            canvas.distractor_layer[row, columns] = np.maximum(canvas.distractor_layer, shade)[row, columns]
    if rng.bernoulli(0.55):
        header = rng.choice(rows[:2]), columns
        canvas.text_layer[header] = (255 - canvas.text_layer[header]) * rng.uniform(0.6, 1)
        canvas.distractor_layer[header] = 0


def draw_table(canvas: PageCanvas, text_height: float) -> None:
    rng = canvas.rng
    pitch = text_height * rng.log_uniform(1.5 if canvas.style == "hand" else 1.28, 2.8)
    cell_width = pitch * rng.uniform(0.85, 1.2) if canvas.content == "digit" else text_height * rng.uniform(2.5, 6.5)
    xs, ys = _sample_grid(canvas, cell_width, pitch)
    if min(len(xs), len(ys)) < 2:
        return
    fill_fraction, alignment = rng.choice((0, 0.3, 0.4, 0.7, 1, 1, 1)), rng.choice((0.5, 0.5, 0.9, None))
    for y in ys[:-1]:
        for x in xs[:-1]:
            if not rng.bernoulli(fill_fraction):
                continue
            if rendered := _sample_fitting_text(canvas, text_height, cell_width - 0.2 * text_height):
                dx = (cell_width - compute_text_width(rendered, text_height)) * (alignment or rng.uniform(0.1, 0.9))
                dy = pitch / 2 + (0 if alignment else rng.uniform_symmetric(0.25) * (pitch - text_height))
                canvas.draw_text(rendered, x + dx, y + dy, text_height)
    thin, thick = distractors.RulingStyle(rng, text_height), distractors.RulingStyle(rng, text_height * 1.6)
    for index, y in enumerate(ys if rng.bernoulli(0.7) else ys[:1]):
        (thin if index % 3 else thick).draw_line(canvas.distractor_layer, (xs[0], y), (xs[-1], y))
    for index, x in enumerate(xs if rng.bernoulli(0.85) else []):
        (thin if index % 3 else thick).draw_line(canvas.distractor_layer, (x, ys[0]), (x, ys[-1]))
    if rng.bernoulli(0.06 if canvas.style == "hand" else 0.3):
        _shade_rows(canvas, xs, ys, text_height)


def draw_register(canvas: PageCanvas, text_height: float) -> None:
    """Draw a dense handwritten grid of measurements, whose rows nearly touch and cross dotted or solid rules."""
    rng, layer = canvas.rng, canvas.distractor_layer
    canvas.style, canvas.content = "hand", "measurement"
    pitch, cell_width = text_height * rng.log_uniform(1.15, 2.1), text_height * rng.uniform(2.2, 4.6)
    xs, ys = _sample_grid(canvas, cell_width, pitch)
    if min(len(xs), len(ys)) < 2:
        return
    fill_fraction, tick_probability = rng.choice((0.4, 0.7, 0.95, 1)), rng.choice((0, 0, 0.1, 0.5))
    baseline_gap = rng.uniform(-0.15 * text_height, (pitch - text_height) * 0.6)
    for y in ys[1:]:
        for x in xs[:-1]:
            height = text_height * rng.uniform(0.88, 1.08)
            centre_y = y - baseline_gap - height * rng.gauss(0.5, 0.05)
            rendered = _sample_fitting_text(canvas, height, cell_width - 0.35 * height)
            if rendered and rng.bernoulli(fill_fraction):
                width = compute_text_width(rendered, height)
                left = x + (cell_width - width) * rng.uniform(0.25, 0.75)
                canvas.draw_text(rendered, left, centre_y, height)
                if x + cell_width - left - width > 0.8 * height and rng.bernoulli(tick_probability):
                    distractors.draw_tick(rng, layer, (left + width + 0.6 * height, centre_y), height * 0.7)
            elif rng.bernoulli(tick_probability):
                distractors.draw_tick(rng, layer, (x + cell_width / 2, centre_y), height * rng.uniform(0.5, 1))
            elif rng.bernoulli(0.5):
                distractors.draw_dash(rng, layer, (x + cell_width * rng.uniform(0.3, 0.7), centre_y), height)
    row_ruler, column_ruler = (distractors.RulingStyle(rng, text_height * scale) for scale in (0.7, 1))
    if rng.bernoulli(0.6):
        row_ruler.dash_period = max(3.0, text_height * rng.uniform(0.15, 0.4))
    for y in ys if rng.bernoulli(0.85) else []:
        (row_ruler if rng.bernoulli(0.88) else column_ruler).draw_line(layer, (xs[0], y), (xs[-1], y))
    for x in xs:
        for dx in (0, 0.25 * text_height) if rng.bernoulli(0.15) else (0,):
            column_ruler.draw_line(layer, (x + dx, ys[0]), (x + dx, ys[-1]))


def draw_list(canvas: PageCanvas, text_height: float) -> None:
    """Draw rows of a label with leader dots and a value, with answer bubbles, or with a radio button or tick."""
    rng, layer = canvas.rng, canvas.distractor_layer
    row_type = rng.weighted_choice({"leaders": 3, "bubbles": 3, "buttons": 3, "ticks": 2})
    pitch, left = text_height * rng.uniform(1.6, 3), rng.uniform(0, 0.3) * canvas.width
    radius, thickness = text_height * rng.uniform(0.4, 0.75), max(1, round(text_height * rng.uniform(0.03, 0.1)))
    bubble_pitch, bubble_count = radius * rng.uniform(2.4, 4.5), rng.randint(2, 6)
    right, ruler = canvas.width * rng.uniform(0.8, 1), distractors.RulingStyle(rng, text_height)
    ruler.dash_period, intensity = max(3.0, text_height * rng.uniform(0.25, 0.7)), rng.randint(150, 255)
    for y in np.arange(rng.uniform(0, canvas.height * 0.4), canvas.height, pitch)[:12].tolist():
        label = canvas.sample_text("measurement" if row_type == "bubbles" else None)
        label_right = left + compute_text_width(label, text_height)
        canvas.draw_text(label, left, y, text_height)
        if row_type == "leaders":
            value = canvas.sample_text("measurement")
            value_left = right - compute_text_width(value, text_height)
            if value_left > label_right + 1.5 * text_height:
                canvas.draw_text(value, value_left, y, text_height)
                baseline = y + 0.45 * text_height
                ruler.draw_line(
                    layer, (label_right + 0.3 * text_height, baseline), (value_left - 0.6 * text_height, baseline)
                )
        elif row_type == "bubbles":
            first_x = max(left + 3.5 * text_height, label_right + 2 * radius)
            for index in range(bubble_count):
                centre = first_x + index * bubble_pitch, y
                distractors.draw_circle(layer, centre, radius, intensity, -1 if rng.bernoulli(0.22) else thickness)
        elif row_type == "buttons":
            centre = left - bubble_pitch * 0.75, y
            distractors.draw_circle(layer, centre, radius, intensity, thickness)
            if rng.bernoulli(0.25):
                distractors.draw_circle(layer, centre, radius * 0.5, intensity, -1)
        elif rng.bernoulli(0.8):
            distractors.draw_tick(rng, layer, (label_right + text_height * rng.uniform(0.8, 1.6), y), text_height)


def draw_notes(canvas: PageCanvas, text_height: float) -> None:
    """Draw a few texts of differing sizes wherever they fit, occasionally rotated or circled."""
    rng = canvas.rng
    for _ in range(rng.choice((1, 2, 4, 8, 12, 16))):
        rendered, height = canvas.sample_text(), text_height * (rng.log_uniform(0.5, 1.6) if rng.bernoulli(0.3) else 1)
        width = compute_text_width(rendered, height)
        x, y = rng.uniform(-0.2 * width, canvas.width - 0.7 * width), rng.uniform(0, canvas.height)
        if len(rendered.text) > 2 and rng.bernoulli(0.04):
            if canvas.reserve(x - 0.75 * height, y - 0.5 * height, x + 0.75 * height, y + width + 0.5 * height):
                canvas.draw_rotated_text(rendered, x, y, height)
        elif canvas.reserve(x - 0.5 * height, y - 0.75 * height, x + width + 0.5 * height, y + 0.75 * height):
            canvas.draw_text(rendered, x, y, height)
            if rng.bernoulli(0.04):
                axes = round(width * 0.6 + height * 0.5), round(height * rng.uniform(0.8, 1.1))
                centre, intensity = (round(x + width / 2), round(y)), rng.randint(120, 255)
                thickness = max(1, round(height * 0.06))
                cv2.ellipse(canvas.distractor_layer, centre, axes, 0, 0, 360, intensity, thickness, cv2.LINE_AA)


def draw_without_text(canvas: PageCanvas, text_height: float) -> None:
    """Draw only objects that resemble text: boxes, shapes, rings, a scatter plot, a mesh or a halftone."""
    rng, layer = canvas.rng, canvas.distractor_layer
    match rng.weighted_choice(
        {"boxes": 3, "shapes": 3, "rings": 2, "scatter": 2, "mesh": 2.5, "halftone": 1, "blank": 1.5}
    ):
        case "boxes":
            left, centre_y = rng.uniform(0, canvas.width / 2), rng.uniform(0, canvas.height)
            distractors.draw_empty_boxes(rng, layer, left, centre_y, rng.log_uniform(10, 60))
        case "shapes":
            distractors.draw_shapes(rng, layer)
        case "rings":
            for _ in range(rng.choice((1, 1, 2, 3))):
                distractors.draw_stain_ring(rng, layer, rng.log_uniform(5, 70))
        case "scatter":
            distractors.draw_scatter_plot(rng, layer)
        case "mesh":
            layer[:] = distractors.render_mesh(rng, layer.shape)
        case "halftone":
            layer[:] = distractors.render_halftone(rng, layer.shape, rng.log_uniform(12, 90))
