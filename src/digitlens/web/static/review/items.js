// Derived properties of a review item: a number, a table cell or a form value.

import { resetCanvas } from "../dom.js";
import { getCentre } from "../geometry.js";

const REVIEWED_STATES = new Set(["accepted", "corrected", "added", "deleted"]);

export const isReviewed = (item) => REVIEWED_STATES.has(item.state);

export const isDoubtful = (item) => item.state === "doubtful";

/** Return whether `item` is a token in a text line, outside any table or form. */
export const isInLine = (item) => item.line !== undefined;

/** Return the state of an item read as `reading` once it is set to `text`. Mirrors the server's `classify_decision`. */
export function classifyDecision(reading, text) {
  if (text === reading) return "accepted";
  if (!text) return "deleted";
  return reading ? "corrected" : "added";
}

/** Return the item's tone, which is both a CSS class and a key of BOX_COLOURS. */
export function getTone(item) {
  if (isReviewed(item)) return item.failed_checks ? "danger" : "info";
  if (isDoubtful(item)) return item.confidence < 0.5 ? "danger" : "warning";
  if (item.state !== "read") return "neutral";
  return item.confidence < 0.99 ? "caution" : "success";
}

export const createAnnotation = (item) => ({ box: item.box, tone: getTone(item), inset: Boolean(item.cell) });

/** Draw `item` of the page `image` at the centre of `canvas`, at `fraction` of the largest size that fits. */
export function drawCrop(canvas, image, item, fraction = 1) {
  const context = resetCanvas(canvas);
  const [width, height] = image.getRotatedSize(item.box);
  const margin = isInLine(item) ? 0.5 * height : 0; // A cell's box already includes one.
  const scale = fraction * Math.min(canvas.clientWidth / (width + margin), canvas.clientHeight / (height + margin));
  const transform = image.computeTransform(canvas, { ...getCentre(item.box), scale });
  image.draw(context, transform);
  return { context, transform };
}

export function describeLocation(item) {
  if (item.name && item.cell)
    return `${item.name} · row ${item.cell[1] + 1}${item.row_kind ? `, ${item.row_kind}` : ""}`;
  if (item.name) return item.name;
  if (item.cell) return `Row ${item.cell[1] + 1}, column ${item.cell[2] + 1}`;
  return isInLine(item) ? `Line ${item.line + 1}` : "New number";
}
