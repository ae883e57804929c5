// A pannable, zoomable page image with annotations. All are drawn on one canvas, which scales to thousands of boxes.

import { createElement, resetCanvas } from "./dom.js";
import {
  areBoxesEqual,
  clamp,
  computeDistance,
  containsPoint,
  doBoxesOverlap,
  findNearestBox,
  getCentre,
  getCorners,
  transformBox,
} from "./geometry.js";
import { BOX_COLOURS } from "./page-image.js";

// In CSS pixels.
const DRAG_THRESHOLD = 5;
const HANDLE_RADIUS = 10;
const HIT_MARGIN = 3;
const MIN_LEGIBLE_HEIGHT = 14;
const DIRTY_MARGIN = 8; // covers the outline and handles of a box

const MIN_BOX_SIZE = 4; // in page pixels
const MAX_SCALE = 40;
const MAX_DIRTY_BOXES = 12;
const ZOOM_STEP = 1.5;
const CURSORS = {
  pan: "grab",
  draw: "crosshair",
  move: "move",
  resize: "nwse-resize",
  row: "row-resize",
  column: "col-resize",
};

const getCanvasPoint = ({ offsetX, offsetY }) => ({ x: offsetX, y: offsetY });

/** Return the boxes whose tones differ between two lists of annotations, or null if anything else may differ. */
function findChangedBoxes(previous, next) {
  const isComparable = (annotation, index) =>
    [annotation, previous[index]].every(({ label, dividers }) => !label && !dividers) &&
    annotation.inset === previous[index].inset &&
    areBoxesEqual(annotation.box, previous[index].box);
  if (previous.length !== next.length || !next.every(isComparable)) return null;
  return next.filter(({ tone }, index) => tone !== previous[index].tone).map(({ box }) => box);
}

/**
 * An annotation is {box, tone, inset?, label?, dividers?}. One whose tone has no box colour is selectable but not drawn.
 * `dividers` is {vertical, horizontal}: the positions of lines within the box, as fractions of its size.
 */
export class Viewer {
  /** Called with the index of a clicked annotation. */
  onSelect = () => {};
  /** Called with a box that was drawn. */
  onDraw = () => {};
  /** Called with the selected box after it was moved or resized. */
  onEdit = () => {};
  /** Called with "row" or "column", "before" or "after", and how far that edge was dragged, in page pixels. */
  onMoveEdge = () => {};
  /** Whether dragging draws a box instead of panning. */
  isDrawing = false;
  /** What can be dragged of the selected box: the "box" and its corners, its "edges", or null for nothing. */
  editMode = null;
  #canvas = createElement("canvas", { role: "img", ariaLabel: "The page" });
  #image = null;
  #annotations = [];
  #selectedBox = null;
  #viewport = { x: 0, y: 0, scale: 1 }; // x, y is the page point at the centre of the canvas
  #isFitted = true;
  #pointers = new Map(); // canvas points by pointer id
  #gesture = null;
  #animationFrameId = 0;
  #dirtyBoxes = null; // what the next frame redraws: page boxes, or everything if it is not an array

  constructor(container) {
    const createButton = (text, ariaLabel, onclick) =>
      createElement("button", { className: "subtle repeatable", ariaLabel, onclick }, text);
    const zoomButtons = [
      createButton("−", "Zoom out", () => this.#zoomBy(1 / ZOOM_STEP)),
      createButton("Fit", "Fit", () => this.#zoomToFit()),
      createButton("+", "Zoom in", () => this.#zoomBy(ZOOM_STEP)),
    ];
    container.prepend(this.#canvas);
    container.append(createElement("div", { className: "zoom" }, ...zoomButtons));
    this.#canvas.onpointerdown = (event) => this.#handlePointerDown(event);
    this.#canvas.onpointermove = (event) => this.#handlePointerMove(event);
    this.#canvas.onpointerup = this.#canvas.onpointercancel = (event) => this.#handlePointerUp(event);
    this.#canvas.onmousedown = (event) => event.preventDefault(); // Keeps the focus in the text input.
    this.#canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    new ResizeObserver(() => (this.#isFitted ? this.#zoomToFit() : this.#scheduleRedraw())).observe(container);
  }

  setImage(image) {
    this.#image = image;
    this.setAnnotations([], null);
    this.#zoomToFit();
  }

  /** If only tones or the selection change, only the area around them is redrawn. */
  setAnnotations(annotations, selectedBox) {
    const changedBoxes = findChangedBoxes(this.#annotations, annotations);
    const dirtyBoxes = changedBoxes && [...changedBoxes, this.#selectedBox, selectedBox].filter(Boolean);
    this.#annotations = annotations;
    this.#selectedBox = selectedBox;
    this.#scheduleRedraw(dirtyBoxes);
  }

  /** Pan and zoom, if necessary, so that `box` is visible at a legible size. */
  revealBox(box) {
    const { clientWidth, clientHeight } = this.#canvas;
    if (!this.#image || !clientWidth) return;
    // The canvas may have been hidden until now.
    if (this.#isFitted && this.#viewport.scale !== this.#fitScale) this.#zoomToFit();
    const [left, top, width, height] = transformBox(this.#transform, box);
    const isVisible = left >= 0 && top >= 0 && left + width <= clientWidth && top + height <= clientHeight;
    if (isVisible && height >= MIN_LEGIBLE_HEIGHT - 1) return;
    this.#setViewport({ ...getCentre(box), scale: this.#viewport.scale * Math.max(1, MIN_LEGIBLE_HEIGHT / height) });
  }

  get #fitScale() {
    const [width, height] = this.#image.getRotatedSize([0, 0, this.#image.width, this.#image.height]);
    return clamp(0.95 * Math.min(this.#canvas.clientWidth / width, this.#canvas.clientHeight / height), 1e-4, 4);
  }

  get #transform() {
    return this.#image.computeTransform(this.#canvas, this.#viewport);
  }

  #toPagePoint(canvasPoint) {
    return this.#transform.inverse().transformPoint(canvasPoint);
  }

  #setViewport({ x, y, scale }) {
    this.#viewport = { x: clamp(x, 0, this.#image.width), y: clamp(y, 0, this.#image.height), scale };
    this.#isFitted = false;
    this.#scheduleRedraw();
  }

  #panBy(dx, dy) {
    const { x, y, scale } = this.#viewport;
    this.#setViewport({ x: x + dx, y: y + dy, scale });
  }

  #zoomToFit() {
    this.#isFitted = true;
    if (this.#image) this.#viewport = { x: this.#image.width / 2, y: this.#image.height / 2, scale: this.#fitScale };
    this.#scheduleRedraw();
  }

  /** Multiply the scale by `factor`, keeping the page point `origin` fixed on the canvas. */
  #zoomBy(factor, origin = this.#viewport) {
    if (!this.#image) return;
    const { x, y, scale } = this.#viewport;
    const newScale = clamp(scale * factor, this.#fitScale / 2, MAX_SCALE);
    const ratio = scale / newScale;
    this.#setViewport({ x: origin.x + (x - origin.x) * ratio, y: origin.y + (y - origin.y) * ratio, scale: newScale });
  }

  #handleWheel(event) {
    event.preventDefault();
    if (!this.#image) return;
    const sensitivity = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002; // A touchpad pinch sets ctrlKey.
    this.#zoomBy(Math.exp(clamp(-event.deltaY * sensitivity, -0.5, 0.5)), this.#toPagePoint(getCanvasPoint(event)));
  }

  #handlePointerDown(event) {
    if (!this.#image) return;
    const start = getCanvasPoint(event);
    this.#canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, start);
    const isPinch = this.#pointers.size > 1;
    const gesture = isPinch ? { kind: "pinch" } : this.#classifyGesture(start, event.shiftKey, event.button);
    this.#gesture = { ...gesture, start, isDragging: isPinch };
  }

  /** Return the `kind` of gesture that would start at `canvasPoint`, and its `anchor` in page coordinates. */
  #classifyGesture(canvasPoint, shiftKey, button = 0) {
    const anchor = this.#toPagePoint(canvasPoint);
    if (button) return { kind: "pan", anchor };
    const edge = this.editMode === "edges" && this.#selectedBox && this.#findEdge(canvasPoint);
    if (edge) return { ...edge, anchor };
    if (this.editMode === "box" && this.#selectedBox) {
      const corners = getCorners(this.#selectedBox);
      const cornerIndex = corners.findIndex(
        (corner) => computeDistance(corner, anchor) * this.#viewport.scale < HANDLE_RADIUS,
      );
      if (cornerIndex >= 0) return { kind: "resize", anchor: corners[(cornerIndex + 2) % 4] };
      if (containsPoint(this.#selectedBox, anchor)) return { kind: "move", anchor };
    }
    return { kind: this.isDrawing || shiftKey ? "draw" : "pan", anchor };
  }

  /** Return the edge of the selected box at `canvasPoint`. Its `kind` is the axis that it bounds. */
  #findEdge(canvasPoint) {
    const box = transformBox(this.#transform, this.#selectedBox);
    const [left, top, width, height] = box;
    const radius = Math.min(HANDLE_RADIUS, width / 4, height / 4);
    if (!containsPoint(box, canvasPoint, radius)) return undefined;
    const edges = [
      { kind: "row", side: "before", distance: canvasPoint.y - top },
      { kind: "row", side: "after", distance: canvasPoint.y - top - height },
      { kind: "column", side: "before", distance: canvasPoint.x - left },
      { kind: "column", side: "after", distance: canvasPoint.x - left - width },
    ];
    return edges.find(({ distance }) => Math.abs(distance) <= radius);
  }

  #dragEdge(gesture, canvasPoint) {
    const [axis, coordinate] = gesture.kind === "row" ? [1, "y"] : [0, "x"];
    const [box, offset] = [
      transformBox(this.#transform, this.#selectedBox),
      canvasPoint[coordinate] - gesture.start[coordinate],
    ];
    if (gesture.side === "before") box[axis] += offset;
    box[axis + 2] += gesture.side === "before" ? -offset : offset;
    gesture.offset = Math.round(offset / this.#viewport.scale);
    gesture.box = transformBox(this.#transform.inverse(), box);
    this.#scheduleRedraw();
  }

  #handlePointerMove(event) {
    if (!this.#image) return;
    const gesture = this.#gesture;
    const canvasPoint = getCanvasPoint(event);
    if (!gesture) {
      this.#canvas.style.cursor = CURSORS[this.#classifyGesture(canvasPoint, event.shiftKey).kind];
      return;
    }
    gesture.isDragging ||= computeDistance(canvasPoint, gesture.start) > DRAG_THRESHOLD;
    if (!gesture.isDragging) return;
    if (gesture.kind === "pinch") return this.#updatePinch(event.pointerId, canvasPoint);
    if (gesture.side) return this.#dragEdge(gesture, canvasPoint);
    const point = this.#toPagePoint(canvasPoint);
    const [dx, dy] = [point.x - gesture.anchor.x, point.y - gesture.anchor.y];
    if (gesture.kind === "pan") return this.#panBy(-dx, -dy);
    gesture.box = gesture.kind === "move" ? this.#translateSelectedBox(dx, dy) : this.#buildBox(gesture.anchor, point);
    this.#scheduleRedraw();
  }

  #updatePinch(pointerId, canvasPoint) {
    const previousPoint = this.#pointers.get(pointerId);
    const [, otherPoint] = [...this.#pointers].find(([id]) => id !== pointerId) ?? [];
    if (!previousPoint || !otherPoint) return;
    const computeSpan = (point) => computeDistance(point, otherPoint) || 1;
    const [from, to] = [this.#toPagePoint(previousPoint), this.#toPagePoint(canvasPoint)];
    this.#pointers.set(pointerId, canvasPoint);
    this.#panBy((from.x - to.x) / 2, (from.y - to.y) / 2);
    const origin = getCentre(this.#buildBox(from, this.#toPagePoint(otherPoint)));
    this.#zoomBy(computeSpan(canvasPoint) / computeSpan(previousPoint), origin);
  }

  /** Return the selected box moved by `dx`, `dy`, and kept within the page. */
  #translateSelectedBox(dx, dy) {
    const [left, top, width, height] = this.#selectedBox;
    const corner = [clamp(left + dx, 0, this.#image.width - width), clamp(top + dy, 0, this.#image.height - height)];
    return [...corner.map(Math.round), width, height];
  }

  /** Return the integer box with opposite corners `first` and `second`, clipped to the page. */
  #buildBox(first, second) {
    const clipRange = (from, to, size) =>
      [Math.min(from, to), Math.max(from, to)].map((end) => Math.round(clamp(end, 0, size)));
    const [left, right] = clipRange(first.x, second.x, this.#image.width);
    const [top, bottom] = clipRange(first.y, second.y, this.#image.height);
    return [left, top, right - left, bottom - top];
  }

  #handlePointerUp(event) {
    const gesture = this.#gesture;
    this.#pointers.delete(event.pointerId);
    this.#gesture = null;
    this.#scheduleRedraw();
    if (!gesture || event.type === "pointercancel") return;
    if (!gesture.isDragging) this.#selectAnnotationAt(this.#toPagePoint(getCanvasPoint(event)));
    else if (gesture.side) this.onMoveEdge(gesture.kind, gesture.side, gesture.offset);
    else if (gesture.box?.slice(2).every((size) => size >= MIN_BOX_SIZE))
      this[gesture.kind === "draw" ? "onDraw" : "onEdit"](gesture.box);
  }

  #selectAnnotationAt({ x, y }) {
    const annotation = findNearestBox(this.#annotations, [x, y, 0, 0], HIT_MARGIN / this.#viewport.scale);
    if (annotation) this.onSelect(this.#annotations.indexOf(annotation));
  }

  /** Redraw the areas around `dirtyBoxes` or, by default, everything. */
  #scheduleRedraw(dirtyBoxes = null) {
    this.#dirtyBoxes = dirtyBoxes && this.#dirtyBoxes?.concat(dirtyBoxes);
    this.#animationFrameId ||= requestAnimationFrame(() => {
      const isVisible = this.#image && this.#canvas.clientWidth;
      if (isVisible && this.#dirtyBoxes?.length <= MAX_DIRTY_BOXES && !this.#gesture)
        for (const box of this.#dirtyBoxes) this.#drawArea(transformBox(this.#transform, box, DIRTY_MARGIN));
      else {
        resetCanvas(this.#canvas);
        if (isVisible) this.#drawArea([0, 0, this.#canvas.clientWidth, this.#canvas.clientHeight]);
      }
      this.#animationFrameId = 0;
      this.#dirtyBoxes = isVisible ? [] : null;
    });
  }

  /** Draw what lies in `area`, a box in CSS pixels of the canvas. */
  #drawArea(area) {
    const [context, transform] = [this.#canvas.getContext("2d"), this.#transform];
    // On whole device pixels, so that the clip leaves no seam.
    const clip = area.map((length) => Math.ceil(length * devicePixelRatio) / devicePixelRatio);
    context.save();
    context.beginPath();
    context.rect(...clip);
    context.clip();
    context.clearRect(...clip);
    this.#image.draw(context, transform);
    const pageArea = transformBox(transform.inverse(), clip, DIRTY_MARGIN / this.#viewport.scale);
    for (const annotation of this.#annotations)
      if (annotation.label || doBoxesOverlap(annotation.box, pageArea))
        this.#drawAnnotation(context, transform, annotation);
    const box = this.#gesture?.box ?? this.#selectedBox;
    if (box) this.#drawSelection(context, transform, box);
    context.restore();
  }

  #drawAnnotation(context, transform, { box, tone, inset, label, dividers }) {
    const colour = BOX_COLOURS[tone];
    const [left, top, width, height] = transformBox(transform, box, inset ? -2 : tone === "outline" ? 0 : 1);
    if (!colour) return;
    const isHighlighted = tone !== "success" && tone !== "caution" && tone !== "outline";
    context.strokeStyle = colour;
    context.lineWidth = isHighlighted && height > 10 ? 2 : 1;
    context.strokeRect(left, top, width, height);
    if (isHighlighted) {
      context.fillStyle = `${colour}24`;
      context.fillRect(left, top, width, height);
    }
    context.fillStyle = colour;
    for (const fraction of dividers?.vertical ?? []) context.fillRect(left + fraction * width, top, 1, height);
    for (const fraction of dividers?.horizontal ?? []) context.fillRect(left, top + fraction * height, width, 1);
    if (label) {
      context.font = "600 11px system-ui, sans-serif";
      context.fillRect(left - 1, top - 15, context.measureText(label).width + 8, 15);
      context.fillStyle = "#fff";
      context.fillText(label, left + 3, top - 4);
    }
  }

  #drawSelection(context, transform, box) {
    const outline = transformBox(transform, box, this.editMode ? 0 : 3);
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 5 }).strokeRect(...outline);
    Object.assign(context, { strokeStyle: "#16204a", fillStyle: "#16204a", lineWidth: 2.5 }).strokeRect(...outline);
    if (!this.editMode) return;
    const corners = getCorners(outline);
    const midpoints = corners.map(({ x, y }, index) => ({
      x: (x + corners.at(index - 1).x) / 2,
      y: (y + corners.at(index - 1).y) / 2,
    }));
    for (const { x, y } of this.editMode === "box" ? corners : midpoints) context.fillRect(x - 4, y - 4, 8, 8);
  }
}
