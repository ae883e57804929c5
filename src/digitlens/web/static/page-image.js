// A page's bitmap, displayed upright. Page coordinates are pixels of the input image, before rotation.

// Box colours by tone. They ignore the theme, because the page image stays light in a dark theme.
export const BOX_COLOURS = {
  success: "#14975c",
  caution: "#939e00",
  warning: "#ec7c00",
  danger: "#dc2f3e",
  info: "#3557d4",
  outline: "#3557d4",
};

export class PageImage {
  /** `width` and `height` are in page coordinates; `bitmap` may be smaller. `rotation` is in degrees, clockwise. */
  constructor(bitmap, width, height, rotation = 0) {
    Object.assign(this, { bitmap, width, height, rotation: 90 * Math.round(rotation / 90) });
  }

  /** Return the [width, height] of a box after rotation. */
  getRotatedSize([, , width, height]) {
    return this.rotation % 180 ? [height, width] : [width, height];
  }

  /** Return the page-to-canvas transform that puts the point x, y at the centre of `canvas`. */
  computeTransform(canvas, { x, y, scale }) {
    const centred = new DOMMatrix().translate(canvas.clientWidth / 2, canvas.clientHeight / 2);
    return centred.rotate(this.rotation).scale(scale).translate(-x, -y);
  }

  draw(context, { a, b, c, d, e, f }) {
    context.save();
    context.transform(a, b, c, d, e, f);
    context.imageSmoothingQuality = "medium";
    context.drawImage(this.bitmap, 0, 0, this.width, this.height);
    context.restore();
  }
}
