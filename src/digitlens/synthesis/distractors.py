"""Objects that aren't text, drawn on a uint8 coverage `canvas`. `text_height` is the height of a digit there."""

import math

import cv2
import numpy as np

from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_templates import interpolate_spline
from digitlens.synthesis.rendered_text import composite_patch

Point = tuple[float, float]


class RulingStyle:
    """Draws ruling lines that share one thickness, intensity and dash period."""

    def __init__(self, rng: Dice, text_height: float, faint: bool = False) -> None:
        self.rng = rng
        self.intensity = rng.randint(30, 140) if faint else rng.randint(90, 255)
        self.thickness = max(1, round(text_height * rng.log_uniform(0.015, 0.06 if faint else 0.17)))
        self.dash_period = max(3.0, text_height * rng.uniform(0.12, 0.35)) if rng.bernoulli(0.25) else 0

    def draw_line(self, canvas: np.ndarray, start: Point, end: Point) -> None:
        dashes = np.array([[start, end]])
        if self.dash_period:
            steps = np.linspace(start, end, max(2, int(math.dist(start, end) / self.dash_period)))
            dashes = np.stack([steps, steps + (steps[1] - steps[0]) * self.rng.uniform(0.15, 0.5)], 1)
        cv2.polylines(canvas, (dashes * 16).astype(np.int32), False, self.intensity, self.thickness, cv2.LINE_AA, 4)

    def draw_horizontal(self, canvas: np.ndarray, y: float, slope: float = 0) -> None:
        self.draw_line(canvas, (0, y), (canvas.shape[1], y + slope * canvas.shape[1]))

    def draw_vertical(self, canvas: np.ndarray, x: float, slope: float = 0) -> None:
        self.draw_line(canvas, (x, 0), (x + slope * canvas.shape[0], canvas.shape[0]))

    def draw_rectangle(self, canvas: np.ndarray, left: float, top: float, right: float, bottom: float) -> None:
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        for index, corner in enumerate(corners):
            self.draw_line(canvas, corners[index - 1], corner)


def draw_empty_boxes(rng: Dice, canvas: np.ndarray, left: float, centre_y: float, side: float) -> None:
    """Draw a row of comb boxes or tick boxes of height `side`."""
    ruler, pitch, inset = RulingStyle(rng, side * 0.6), side * rng.uniform(0.65, 1.2), rng.choice((0, 0, 0.1 * side))
    for x in left + pitch * np.arange(rng.randint(1, 9)):
        ruler.draw_rectangle(canvas, x + inset, centre_y - side / 2, x + pitch - inset, centre_y + side / 2)


def draw_ruled_paper(rng: Dice, canvas: np.ndarray, text_height: float) -> None:
    """Draw the faint lines of ruled or squared paper."""
    ruler, pitch, slope = (
        RulingStyle(rng, text_height, faint=True),
        max(5, text_height * rng.log_uniform(0.4, 2.2)),
        rng.gauss(0, 0.02),
    )
    pattern = rng.weighted_choice({"ruled": 4, "squared": 5, "vertical": 1})
    if pattern != "vertical":
        for y in np.arange(-rng.uniform(0, pitch), canvas.shape[0], pitch):
            ruler.draw_horizontal(canvas, y, slope)
    if pattern != "ruled":
        for x in np.arange(rng.uniform(0, pitch), canvas.shape[1], pitch):
            ruler.draw_vertical(canvas, x, -slope)


def draw_security_pattern(rng: Dice, canvas: np.ndarray, text_height: float) -> None:
    """Draw the fine waves or dot screens of cheques and certificates."""
    height, width = canvas.shape
    xs, ys = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    waves, phase = [], rng.sample_smooth_noise((height, width), text_height * 3) * rng.uniform(0, 7)
    for _ in range(rng.randint(1, 2)):
        angle, frequency = rng.uniform(0, math.pi), 2 * math.pi / max(2.5, text_height * rng.uniform(0.1, 0.4))
        waves.append(np.sin(xs * (frequency * math.cos(angle)) + ys * (frequency * math.sin(angle)) + phase).clip(0, 1))
    pattern = np.prod(waves, 0) if rng.bernoulli(0.3) else np.max(waves, 0) ** 2
    np.maximum(canvas, (pattern * rng.uniform(15, 95)).astype(np.uint8), out=canvas)


def draw_speckles(rng: Dice, canvas: np.ndarray, text_height: float, count: int) -> None:
    for _ in range(count):
        centre = rng.randrange(canvas.shape[1]), rng.randrange(canvas.shape[0])
        cv2.circle(
            canvas, centre, int(text_height * rng.log_uniform(0.01, 0.07)), rng.randint(60, 255), -1, cv2.LINE_AA
        )


def draw_scratch(rng: Dice, canvas: np.ndarray, intensity: int, thickness: int = 1) -> None:
    """Draw a long curve: a crease, a hair, the edge of a stamp or part of a signature."""
    height, width = canvas.shape
    points = np.array([(rng.uniform(-0.3, 1.3) * width, rng.uniform(-0.5, 1.5) * height) for _ in range(3)])
    cv2.polylines(canvas, [interpolate_spline(points).astype(np.int32)], False, intensity, thickness, cv2.LINE_AA)


def draw_strikethrough(rng: Dice, canvas: np.ndarray, left: float, top: float, right: float, bottom: float) -> None:
    height, centre_y = bottom - top, (top + bottom) / 2
    left, right = left - rng.uniform(0.1, 0.3) * height, right + rng.uniform(0.1, 0.3) * height
    intensity, thickness = rng.randint(180, 255), rng.randint(1, 2)
    for _ in range(rng.choice((1, 1, 1, 2, 2, 3))):
        rise = height * (rng.uniform_symmetric(0.12) if rng.bernoulli(0.65) else rng.uniform_symmetric(0.45))
        points = (
            np.linspace((left, centre_y + rise), (right, centre_y - rise), 4)
            + rng.sample_white_noise(4, 2) * height * 0.04
        )
        points[:, 1] += rng.uniform_symmetric(0.15) * height
        cv2.polylines(canvas, [interpolate_spline(points).astype(np.int32)], False, intensity, thickness, cv2.LINE_AA)


def draw_shapes(rng: Dice, canvas: np.ndarray) -> None:
    """Draw filled shapes like the page edges, fingers and other objects in photos."""
    height, width = canvas.shape
    for _ in range(rng.randint(1, 4)):
        size, intensity = rng.log_uniform(8, 200), rng.randint(50, 255)
        centre = np.array([rng.uniform(0, width), rng.uniform(0, height)])
        if rng.bernoulli(0.5):
            corners = cv2.boxPoints((tuple(centre), (size, size * rng.log_uniform(0.1, 6)), rng.gauss(0, 10)))
        else:
            corners = interpolate_spline(centre + rng.sample_white_noise(6, 2) * size / 2)
        cv2.fillPoly(canvas, [corners.astype(np.int32)], intensity, cv2.LINE_AA)
    if rng.bernoulli(0.4):
        texture = rng.sample_smooth_noise((height, width), rng.log_uniform(2, 20))
        canvas[:] = canvas * (0.7 + 0.3 * texture).clip(0, 1)


def draw_circle(canvas: np.ndarray, centre: Point, radius: float, intensity: int, thickness: int) -> None:
    """Draw an anti-aliased circle at a subpixel position. A `thickness` of -1 fills it."""
    fixed_point_centre = round(centre[0] * 16), round(centre[1] * 16)
    cv2.circle(canvas, fixed_point_centre, round(radius * 16), intensity, thickness, cv2.LINE_AA, 4)


def _draw_pen_strokes(rng: Dice, canvas: np.ndarray, strokes: np.ndarray, centre: Point, size: float) -> None:
    """Draw `strokes` (stroke, point, xy), given in units of `size` about `centre`, with random jitter."""
    jitter = rng.sample_white_noise(strokes.size // 2, 2).reshape(strokes.shape) * 0.05
    points = (((strokes + jitter) * size + centre) * 16).astype(np.int32)
    thickness = max(1, round(size * rng.uniform(0.03, 0.1)))
    cv2.polylines(canvas, list(points), False, rng.randint(130, 255), thickness, cv2.LINE_AA, 4)


def draw_tick(rng: Dice, canvas: np.ndarray, centre: Point, size: float) -> None:
    """Draw a handwritten tick mark about `size` pixels tall."""
    stroke = [
        (-0.4, rng.uniform(-0.1, 0.15)),
        (-0.15, 0.45),
        (0.1, 0),
        (rng.uniform(0.4, 0.7), rng.uniform(-0.7, -0.3)),
    ]
    _draw_pen_strokes(rng, canvas, np.array([stroke]), centre, size)


def draw_dash(rng: Dice, canvas: np.ndarray, centre: Point, size: float) -> None:
    """Draw the handwritten dash that stands for a missing value."""
    half_length = rng.uniform(0.2, 0.7)
    _draw_pen_strokes(rng, canvas, np.array([[(-half_length, 0), (half_length, 0)]]), centre, size)


def draw_stain_ring(rng: Dice, canvas: np.ndarray, radius: float) -> None:
    """Draw a circle of `radius` with even or uneven intensity, like the stain of a cup."""
    ring, centre = np.zeros_like(canvas), (rng.uniform(0, canvas.shape[1]), rng.uniform(0, canvas.shape[0]))
    draw_circle(ring, centre, radius, rng.randint(50, 220), max(1, round(radius * rng.uniform(0.02, 0.12))))
    if rng.bernoulli(0.5):
        ring = (ring * (0.7 + 0.3 * rng.sample_smooth_noise(ring.shape, radius)).clip(0, 1)).astype(np.uint8)
    np.maximum(canvas, ring, out=canvas)


def draw_scatter_plot(rng: Dice, canvas: np.ndarray) -> None:
    """Draw axes and circular, square or triangular markers."""
    height, width = canvas.shape
    radius, intensity = rng.log_uniform(2, 14), rng.randint(130, 255)
    thickness = -1 if rng.bernoulli(0.2) else max(1, round(radius * rng.uniform(0.1, 0.25)))
    marker = rng.choice((None, None, None, cv2.MARKER_SQUARE, cv2.MARKER_TRIANGLE_UP, cv2.MARKER_DIAMOND))
    for _ in range(round(rng.log_uniform(3, 300 / radius))):
        x, y = rng.randrange(width), rng.randrange(height)
        if marker is None:
            draw_circle(canvas, (x, y), radius, intensity, thickness)
        else:
            cv2.drawMarker(canvas, (x, y), intensity, marker, round(2 * radius), abs(thickness), cv2.LINE_AA)
    if rng.bernoulli(0.5):
        RulingStyle(rng, 15).draw_rectangle(
            canvas, rng.uniform(0, width / 4), -9, width + 9, height * rng.uniform(0.75, 1)
        )


def draw_barcode(rng: Dice, canvas: np.ndarray, left: float, top: float, width: float, height: float) -> None:
    bars = (rng.sample_white_noise(1, rng.randint(30, 90)) > 0).astype(np.uint8) * 255
    size = max(1, round(width)), max(1, round(height))
    composite_patch(canvas, cv2.resize(bars, size, interpolation=cv2.INTER_AREA), left, top)


def draw_dial(rng: Dice, canvas: np.ndarray, centre: Point, radius: float) -> None:
    """Draw a pointer dial, a flow indicator star, or a round button or screw."""
    intensity, thickness = rng.randint(140, 255), max(1, round(radius * rng.uniform(0.03, 0.1)))
    shape = rng.weighted_choice({"dial": 4, "star": 3, "button": 3})
    if shape != "star" or rng.bernoulli(0.3):
        draw_circle(canvas, centre, radius, intensity, thickness)
    if shape == "button":
        draw_circle(canvas, centre, radius * rng.uniform(0.3, 0.85), rng.randint(60, 255), rng.choice((-1, thickness)))
        return
    angles = np.linspace(0, 2 * math.pi, 10 if shape == "dial" else rng.randint(3, 12), endpoint=False) + rng.random()
    directions = np.stack([np.cos(angles), np.sin(angles)], 1) * radius
    spokes = np.stack([directions * (0.72 if shape == "dial" else 0), directions * 0.9], 1)
    if shape == "dial":
        spokes[rng.randrange(10), 0] = 0
    else:
        thickness = max(1, round(radius * 1.3 / len(angles)))
    cv2.polylines(canvas, list(((spokes + centre) * 16).astype(np.int32)), False, intensity, thickness, cv2.LINE_AA, 4)
    draw_circle(canvas, centre, radius * rng.uniform(0.15, 0.4), intensity, -1)


def render_halftone(rng: Dice, shape: tuple[int, ...], text_height: float) -> np.ndarray:
    """Return the coverage of a light grey dot screen or dither that is finer than text of `text_height`."""
    height, width = shape
    period = max(2.2, text_height * rng.uniform(0.08, 0.22))
    if rng.bernoulli(0.5):
        field = rng.sample_smooth_noise(shape, max(1.0, period / 2.5)) * 0.5
    else:
        xs, ys = (np.arange(side, dtype=np.float32) * (2 * math.pi / period) for side in (width, height))
        field = np.cos(xs) * np.cos(ys)[:, None]
    return (((field - rng.uniform(0.25, 0.6)) * 4).clip(0, 1) * rng.uniform(90, 230)).astype(np.uint8)


def render_mesh(rng: Dice, shape: tuple[int, ...]) -> np.ndarray:
    """Return the coverage of a fabric, wire mesh, grille or perforated sheet."""
    height, width = shape
    period = rng.log_uniform(3, 36)
    xs, ys = (
        np.arange(side, dtype=np.float32) * (2 * math.pi / (period * rng.log_uniform(0.7, 1.4)))
        for side in (width, height)
    )
    phase = rng.sample_smooth_noise(shape, period * rng.uniform(1, 6)) * rng.choice((0, 0.3, 1))
    columns, rows = np.cos(xs + phase), np.cos(ys[:, None] + phase)
    field = rng.choice((np.maximum, np.multiply, np.add, np.minimum))(columns, rows * rng.choice((1, 1, 1, 0.2)))
    field += rng.sample_smooth_noise(shape, rng.log_uniform(1, period)) * rng.uniform(0, 0.6)
    return (((field - rng.uniform(-0.2, 0.7)) * rng.uniform(1, 5)).clip(0, 1) * 255).astype(np.uint8)
