"""Image degradation: the effects of paper, lighting, optics, sensor noise and compression."""

import math

import cv2
import numpy as np

from digitlens.synthesis.dice import Dice


def _sample_shadow_mask(rng: Dice, height: int, width: int, text_height: float) -> np.ndarray:
    """Return a mask from 0 to 1 with one straight edge of random softness."""
    angle, softness = rng.uniform(0, 2 * math.pi), text_height * rng.log_uniform(0.1, 5)
    xs = (np.arange(width, dtype=np.float32) - rng.uniform(0, width)) * (math.cos(angle) / softness)
    ys = (np.arange(height, dtype=np.float32) - rng.uniform(0, height)) * (math.sin(angle) / softness)
    return 0.5 + 0.5 * np.tanh(xs + ys[:, None])


def add_texture(rng: Dice, greyscale: np.ndarray, amplitude: float) -> np.ndarray:
    """Return `greyscale` with fibres, creases, sensor noise and JPEG artefacts of about `amplitude` grey levels."""
    image = greyscale.astype(np.float32)
    for _ in range(rng.randint(1, 3)):
        field = rng.sample_smooth_noise(greyscale.shape, rng.log_uniform(1.2, 14))
        if rng.bernoulli(0.25):
            field = 1.5 - 2.5 * np.exp(-np.abs(field) * 3)
        elif rng.bernoulli(0.4):  # Flecks, in patches.
            patches = (rng.sample_smooth_noise(greyscale.shape, 40) + 0.3).clip(0, 1)
            field = (field - 0.8).clip(0) * patches * rng.choice((-4, 4))
        image += field * amplitude * rng.uniform(0.3, 1)
    greyscale = image.clip(0, 255).astype(np.uint8)
    if rng.bernoulli(0.5):
        scale = rng.choice((1, 1, 0.45))
        greyscale = cv2.resize(
            _compress_jpeg(cv2.resize(greyscale, None, fx=scale, fy=scale), rng.randint(30, 85)), greyscale.shape[::-1]
        )
    return greyscale


def add_glass_cover(rng: Dice, greyscale: np.ndarray, text_height: float) -> np.ndarray:
    """Return `greyscale` behind a scratched and dusty cover, whose reflections may exceed the contrast of the text."""
    height, width = greyscale.shape
    mean, strength = float(greyscale.mean()), rng.log_uniform(0.15, 0.8)
    image, amplitude = (
        (greyscale - np.float32(mean)) * strength + rng.uniform(45, 190),
        float(greyscale.std()) * strength,
    )
    if rng.bernoulli(0.4):  # Part of it lies in deep shade.
        image += (float(np.median(image)) * rng.uniform(0.6, 1) - image) * (
            _sample_shadow_mask(rng, height, width, text_height) * rng.uniform(0.4, 0.85)
        )
    streaks = rng.sample_smooth_noise((height, width // 2 + 1), rng.log_uniform(1, 5))
    image += cv2.resize(streaks, (width, height)) * amplitude * rng.uniform(0, 0.45)
    image += rng.sample_smooth_noise(greyscale.shape, text_height * rng.uniform(1, 4)) * amplitude * rng.uniform(0, 1.4)
    for _ in range(rng.choice((0, 1, 1, 2))):
        image += _sample_shadow_mask(rng, height, width, text_height) * amplitude * rng.uniform_symmetric(5)
    if rng.bernoulli(0.5):
        image += (
            (rng.sample_smooth_noise(greyscale.shape, text_height * rng.log_uniform(0.1, 1)) - 1.7).clip(0)
            * amplitude
            * rng.uniform(-4, 12)
        )
    image += max(0.0, 12 - float(image.mean(0).min()))  # Digits clipped to black would be labelled but invisible.
    greyscale = image.clip(0, 255).astype(np.uint8)
    return _compress_jpeg(greyscale, rng.randint(70, 95)) if rng.bernoulli(0.5) else greyscale


def _compress_jpeg(greyscale: np.ndarray, quality: int) -> np.ndarray:
    decoded = cv2.imdecode(
        cv2.imencode(".jpg", greyscale, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE
    )
    assert decoded is not None
    return decoded


def degrade_image(
    rng: Dice,
    coverage: np.ndarray,
    text_height: float,
    min_text_height: float,
    severity: float = 1.0,
    is_faint: bool = False,
) -> np.ndarray:
    """Return a greyscale photo or scan of the uint8 coverage `coverage`, whose digits are `text_height` pixels tall.

    Blur leaves at least the detail of digits `min_text_height` pixels tall. `severity` scales blur and noise.
    Text that is already `is_faint` gets milder lighting and noise, so that it stays legible.
    """
    severity *= 0.5 if is_faint else 1
    height, width = coverage.shape
    opacity: np.ndarray = coverage.astype(np.float32)
    resolution_ratio = text_height / min_text_height
    if rng.bernoulli(0.6):
        sigma = rng.uniform(0.25, max(0.4, min(0.52 * resolution_ratio * severity, 2.5)))
        opacity = cv2.GaussianBlur(opacity, (0, 0), sigma * rng.uniform(0.8, 1.25), sigmaY=sigma)
    opacity *= 1 / max(float(opacity.max()), 60.0)
    if rng.bernoulli(0.35):
        opacity = np.minimum(opacity * rng.uniform(1, 1.7), 1)
    elif not is_faint and rng.bernoulli(0.3):  # A scanner's tone curve pales thin strokes most.
        opacity = cv2.pow(opacity, rng.uniform(1.1, 1.7))
    if rng.bernoulli(0.05) and resolution_ratio > 1.6 and not is_faint:  # A scanner set to black and white.
        opacity = (
            opacity + rng.sample_white_noise(height, width) * rng.uniform(0, 0.08) > rng.uniform(0.25, 0.4)
        ).astype(np.float32)
    if rng.bernoulli(0.2):  # Glare, or print that faded unevenly.
        opacity *= (0.8 + rng.sample_smooth_noise((height, width), text_height * 2) * 0.25 * severity).clip(0.3, 1)

    background = rng.uniform(110, 255)
    contrast = background * (rng.uniform(0.5, 1) if is_faint or rng.bernoulli(0.65) else rng.uniform(0.13, 0.5))
    image = background - contrast * opacity
    if rng.bernoulli(0.4):
        image += rng.sample_smooth_noise((height, width), text_height * rng.log_uniform(0.4, 4)) * (
            contrast * rng.uniform(0, 0.11)
        )
    if rng.bernoulli(0.22):
        image *= 1 - _sample_shadow_mask(rng, height, width, text_height) * min(
            0.6, contrast / background * rng.uniform(0.2, 1.1)
        )
    if rng.bernoulli(0.08):  # Phones sharpen, which leaves a halo.
        image += (image - cv2.GaussianBlur(image, (0, 0), 1.3)) * rng.uniform(0.5, 1.5)
    if rng.bernoulli(0.75):
        image += rng.sample_white_noise(height, width) * (
            contrast * severity * rng.log_uniform(0.005, 0.05 * min(resolution_ratio, 2.2))
        )
    greyscale = image.clip(0, 255).astype(np.uint8)
    if rng.bernoulli(0.3):
        greyscale = _compress_jpeg(greyscale, rng.randint(25 if resolution_ratio > 1.6 and contrast > 60 else 65, 95))
    return 255 - greyscale if rng.bernoulli(0.15) else greyscale


def degrade_photo(rng: Dice, greyscale: np.ndarray, text_height: float, contrast: float) -> np.ndarray:
    """Return the uint8 image `greyscale` with a camera's blur, exposure, noise and compression.

    Each effect is bounded so that digits of `text_height` pixels and `contrast` grey levels stay legible.
    """
    height, width = greyscale.shape
    image: np.ndarray = greyscale.astype(np.float32)
    if rng.bernoulli(0.65):
        sigma = max(0.3, text_height * rng.log_uniform(0.012, 0.052))
        image = cv2.GaussianBlur(image, (0, 0), sigma * rng.uniform(0.8, 1.35), sigmaY=sigma)
    if rng.bernoulli(0.5):
        image *= (0.9 + rng.sample_smooth_noise((height, width), text_height * rng.uniform(3, 10)) * 0.1).clip(0.6, 1)
    if contrast > 30 and rng.bernoulli(0.25):
        image *= 1 - _sample_shadow_mask(rng, height, width, text_height) * rng.uniform(0.2, 0.6)
        contrast *= 0.7
    if contrast > 30 and rng.bernoulli(0.25):  # Underexposure, or veiling glare.
        gain = rng.uniform(max(0.2, 18 / contrast), 1)
        image, contrast = image * gain + rng.choice((0, rng.uniform(0, 255))) * (1 - gain), contrast * gain
    if rng.bernoulli(0.12):  # Phones sharpen, which leaves a halo.
        image += (image - cv2.GaussianBlur(image, (0, 0), 1.3)) * rng.uniform(0.5, 1.5)
    if rng.bernoulli(0.75):
        image += rng.sample_white_noise(height, width) * min(9.0, contrast * rng.log_uniform(0.01, 0.12))
    greyscale = image.clip(0, 255).astype(np.uint8)
    if rng.bernoulli(0.3):
        return _compress_jpeg(greyscale, rng.randint(35 if contrast > 45 and text_height > 16 else 80, 95))
    return greyscale


def binarise_scan(rng: Dice, coverage: np.ndarray, text_coverage: np.ndarray) -> np.ndarray:
    """Return a black-and-white scan of `coverage`, with thick or ragged strokes.

    Pixels of `text_coverage` are boosted first, so that thresholding never removes a labelled word.
    """
    image = cv2.GaussianBlur(cv2.add(coverage, text_coverage), (0, 0), rng.uniform(0.4, 0.8)).astype(np.float32)
    image *= 1 + rng.sample_smooth_noise(coverage.shape, rng.uniform(1, 3)) * rng.uniform(0.05, 0.3)
    image += rng.sample_white_noise(*coverage.shape) * rng.uniform(0, 22)
    scan = (image < rng.uniform(70, 140)).astype(np.uint8) * 255
    return cv2.GaussianBlur(scan, (0, 0), rng.uniform(0.4, 0.9)) if rng.bernoulli(0.7) else scan
