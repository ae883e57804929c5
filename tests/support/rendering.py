"""Images with known text, rendered in Pillow's default font so that tests need no others."""

from PIL import Image, ImageDraw, ImageFont


def render_text(text, size=36, margin=None, foreground="black", background="white"):
    font = ImageFont.load_default(size)
    margin = size // 2 if margin is None else margin
    left, top, right, bottom = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), text, font, spacing=size // 2)
    image = Image.new("RGB", (round(right - left) + 2 * margin, round(bottom - top) + 2 * margin), background)
    ImageDraw.Draw(image).text((margin - left, margin - top), text, foreground, font, spacing=size // 2)
    return image
