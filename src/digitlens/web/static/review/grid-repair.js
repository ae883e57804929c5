// Repairing a table's grid: inserting, deleting, splitting and merging rows and columns, and moving their boundaries.

import { $, showToast } from "../dom.js";
import { enclose, getCentre, transformBox } from "../geometry.js";
import { refreshWorkspace } from "../workspace.js";
import { recordAction, undoAction } from "./history.js";
import { currentPage, isInputLocked, selectedItem, selectItem, withInputLocked } from "./session.js";

const STEP_FRACTION = 0.15; // how far a key moves a boundary, as a fraction of the cell's shorter side
const MIN_OVERSIZE = 1.3; // a row that is this many times the median height may contain a lost row
const SIDE_LABELS = { row: ["above", "below"], column: ["left", "right"] };

let currentAxis = "row";

function sendOperation(cell, operation) {
  return withInputLocked(async () => {
    const page = currentPage;
    const { focus } = await recordAction(page.id, page.repairGrid({ cell: cell.box, ...operation }));
    if (page === currentPage) selectItem(page.findItem(focus));
    refreshWorkspace();
  });
}

/** Apply an operation of `kind` to the selected cell's row or column. `side` is "before" or "after". */
export function repairGrid(kind, side = "after") {
  if (!isInputLocked())
    return sendOperation(selectedItem, { kind, side, axis: kind === "header" ? "row" : currentAxis });
}

/** Move the selected cell's boundary by `offset` page pixels, down or right. */
export function moveBoundary(axis, side, offset) {
  if (!isInputLocked() && offset) return sendOperation(selectedItem, { kind: "move", axis, side, offset });
}

export function nudgeBoundary(axis, side, step) {
  return moveBoundary(axis, side, step * Math.ceil(STEP_FRACTION * Math.min(...selectedItem.box.slice(2))));
}

/** Choose whether operations apply to a "row" or a "column". */
export function setAxis(axis) {
  currentAxis = axis;
  for (const button of $("grid-panel").querySelectorAll("[data-axis]"))
    button.ariaPressed = button.dataset.axis === axis;
  for (const label of $("grid-panel").querySelectorAll("[data-label]"))
    label.textContent = SIDE_LABELS[axis][label.dataset.label];
}

/** Insert a row around `box`, in the table of the cell `neighbour`. */
export async function insertRowAt(neighbour, box) {
  await sendOperation(neighbour, { kind: "insert_at", target: box });
  showToast("A row was inserted for this number", { tone: "info", action: { label: "Undo", run: undoAction } });
}

/**
 * Return {neighbour, isCertain} if `box` may lie on a row that a table lacks, or else null. `cell` is the item at its
 * centre, if any. It is certain in a gap between rows, and in a row that has the height of two.
 */
export function findLostRow(box, cell) {
  const { items, layout, image } = currentPage;
  const toUpright = (bounds) => transformBox(new DOMMatrix().rotate(image.rotation), bounds);
  const { x, y } = getCentre(toUpright(box));
  for (const { rows, grid } of layout.sections.filter((section) => section.grid)) {
    const cells = rows.flat().map((index) => items[index]);
    const heights = cells.map((item) => toUpright(item.box)[3]).sort((a, b) => a - b);
    const rowHeight = heights[(heights.length - 1) >> 1];
    const [left, top, width, height] = toUpright(enclose(cells.map((item) => item.box)));
    if (cell) {
      if (!cells.includes(cell) || !cell.text) continue;
      const isOversized = toUpright(cell.box)[3] >= MIN_OVERSIZE * rowHeight && toUpright(box)[3] <= rowHeight;
      return { neighbour: cell, isCertain: isOversized && !cell.span && cell.cell[1] >= grid.header_rows };
    }
    if (x < left || x > left + width || y < top - 2 * rowHeight || y > top + height + 2 * rowHeight) continue;
    return { neighbour: cells[0], isCertain: y > top + rowHeight && y < top + height - rowHeight };
  }
  return null;
}
