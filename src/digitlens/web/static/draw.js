// The Draw view. After each stroke, all strokes are sent to the server as lists of [x, y] points.

import { requestJson } from "./api.js";
import { $, createElement, createMeterRow, formatPercent, isUndoShortcut, resetCanvas } from "./dom.js";

const EMPTY_RESULT = { text: "", numbers: [], neighbours: [] };
const WARM_UP_STROKE = [
  [0, 0],
  [9, 0],
  [3, 16],
];

const canvas = $("draw-canvas");
let strokes = [];
let clearedStrokes = []; // what undo restores after Clear
let activePointerId = null;
let latestRequestId = 0;

function renderStrokes() {
  const context = resetCanvas(canvas);
  const style = getComputedStyle(canvas);
  if (!strokes.length) {
    Object.assign(context, {
      fillStyle: style.getPropertyValue("--muted"),
      font: `16px ${style.fontFamily}`,
      textAlign: "center",
    });
    context.fillText("Mouse, pen or finger", canvas.clientWidth / 2, canvas.clientHeight / 2);
  }
  Object.assign(context, { strokeStyle: style.color, lineWidth: 9, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    context.moveTo(stroke[0][0] - 0.01, stroke[0][1]); // A zero-length path would draw nothing.
    for (const point of stroke) context.lineTo(...point);
  }
  context.stroke();
  $("draw-undo").disabled = !strokes.length && !clearedStrokes.length;
  $("draw-clear").disabled = !strokes.length;
}

async function recogniseStrokes() {
  const requestId = ++latestRequestId;
  const result = strokes.length ? await requestJson("POST", "draw", { strokes }) : EMPTY_RESULT;
  if (requestId === latestRequestId) renderResult(result);
}

function renderResult({ text, numbers, neighbours }) {
  const [leastConfident] = numbers.toSorted((a, b) => a.confidence - b.confidence);
  const tone = !leastConfident ? "neutral" : numbers.some((number) => number.doubtful) ? "warning" : "success";
  Object.assign($("draw-text"), { textContent: text, className: tone });
  $("draw-note").textContent = describeConfidence(leastConfident);
  const candidates = leastConfident ? [leastConfident, ...leastConfident.alternatives] : [];
  $("draw-candidates").replaceChildren(
    ...candidates.flatMap(({ text, confidence }, rank) => createMeterRow(text, confidence, rank ? "neutral" : tone)),
  );
  $("neighbours-card").hidden = !neighbours.length;
  $("neighbours").replaceChildren(...neighbours.map(createNeighbourFigure));
}

function describeConfidence(number) {
  if (!number) return strokes.length ? "No number yet." : "It appears after each stroke.";
  return `${formatPercent(number.confidence)} sure${number.doubtful ? `: ${number.reason}` : ""}`;
}

function createNeighbourFigure({ label, distance, image }) {
  return createElement(
    "figure",
    { title: `Distance ${distance.toPrecision(4)}` },
    createElement("img", { src: image, alt: `A training image of ${label}` }),
    createElement("figcaption", {}, label),
  );
}

function undoStroke() {
  strokes = strokes.length ? strokes.slice(0, -1) : clearedStrokes;
  clearedStrokes = [];
  renderStrokes();
  return recogniseStrokes();
}

function clearStrokes() {
  if (strokes.length) [clearedStrokes, strokes] = [strokes, []];
  renderStrokes();
  return recogniseStrokes();
}

const getPoint = ({ offsetX, offsetY }) => [offsetX, offsetY].map((value) => Math.round(10 * value) / 10);

canvas.onpointerdown = (event) => {
  if (activePointerId !== null || event.button) return;
  activePointerId = event.pointerId;
  canvas.setPointerCapture(activePointerId);
  strokes.push([getPoint(event)]);
  renderStrokes();
};
canvas.onpointermove = (event) => {
  if (event.pointerId !== activePointerId) return;
  strokes.at(-1).push(getPoint(event));
  renderStrokes();
};
canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (event.pointerId !== activePointerId) return;
  activePointerId = null;
  recogniseStrokes();
};
$("draw-undo").onclick = undoStroke;
$("draw-clear").onclick = clearStrokes;
addEventListener("keydown", (event) => {
  if ($("draw").hidden || activePointerId !== null) return;
  if (isUndoShortcut(event)) undoStroke();
  if (event.key === "Escape") clearStrokes();
});
new ResizeObserver(renderStrokes).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").onchange = renderStrokes;
renderResult(EMPTY_RESULT);

/** Send a warm-up request, so that the server loads its model while the first stroke is being drawn. */
export function activate() {
  return requestJson("POST", "draw", { strokes: [WARM_UP_STROKE] });
}
