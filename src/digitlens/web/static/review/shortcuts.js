// The keyboard shortcuts of the Review view. The `find` functions return a keydown event's action, if it has one.

import { $, isRedoShortcut, isUndoShortcut } from "../dom.js";
import { acceptBand, saveDraft, setAddMode, submitDecision } from "./decisions.js";
import { nudgeBoundary, repairGrid, setAxis } from "./grid-repair.js";
import { redoAction, undoAction } from "./history.js";
import { openAdjacentPage, selectNeighbour, skipItem } from "./navigation.js";
import {
  currentPage,
  getSelectedIndex,
  inspector,
  isInputLocked,
  isRepairingGrid,
  isSheetShown,
  selectedItem,
  selectItem,
  setRepairingGrid,
  setSheetShown,
} from "./session.js";

const ARROWS = { ArrowUp: ["row", -1], ArrowDown: ["row", 1], ArrowLeft: ["column", -1], ArrowRight: ["column", 1] };
const AXES_BY_KEY = { r: "row", c: "column" };
const GRID_OPERATIONS = { i: "insert", s: "split", m: "merge", h: "header", delete: "delete", backspace: "delete" };

const ignoreKey = () => {};

const hasCommandKey = (event) => event.ctrlKey || event.metaKey;

/** Return an action that saves any typed text first. */
export const afterSavingDraft =
  (action) =>
  (...parameters) => {
    saveDraft();
    return action(...parameters);
  };

export const toggleSheet = afterSavingDraft(() => setSheetShown(!isSheetShown));

export const toggleGridRepair = afterSavingDraft(() => setRepairingGrid(!isRepairingGrid));

function findGlobalAction(event) {
  const pageStep = { PageDown: 1, PageUp: -1 }[event.key];
  if (pageStep) return afterSavingDraft(() => openAdjacentPage(pageStep));
  if (event.altKey && !event.ctrlKey) return { KeyS: toggleSheet, KeyG: toggleGridRepair }[event.code];
  if (inspector.isDirty) return null;
  return isUndoShortcut(event) ? undoAction : isRedoShortcut(event) && redoAction;
}

function findGridAction(event) {
  const [key, arrow] = [event.key.toLowerCase(), ARROWS[event.key]];
  if (arrow && event.shiftKey)
    return () => nudgeBoundary(arrow[0], hasCommandKey(event) ? "before" : "after", arrow[1]);
  if (hasCommandKey(event) || event.altKey) return null;
  if (arrow) return () => selectNeighbour(...arrow);
  if (key in AXES_BY_KEY) return () => setAxis(AXES_BY_KEY[key]);
  if (key === "escape" || (key === "enter" && !event.target.matches("button"))) return toggleGridRepair;
  if (!(key in GRID_OPERATIONS)) return null;
  return event.repeat ? ignoreKey : () => repairGrid(GRID_OPERATIONS[key], event.shiftKey ? "before" : "after");
}

/** While text is being typed, letters and the left and right arrows belong to the input. */
function findSheetAction(event) {
  if (hasCommandKey(event) || event.altKey || event.shiftKey) return null;
  const [arrow, axis] = [ARROWS[event.key], AXES_BY_KEY[event.key]];
  if (arrow && (arrow[0] === "row" || !inspector.isDirty)) return afterSavingDraft(() => selectNeighbour(...arrow));
  if (!axis || inspector.isDirty) return null;
  return event.repeat ? ignoreKey : () => acceptBand(axis);
}

function findItemAction(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && event.shiftKey)
    return afterSavingDraft(() => selectItem(currentPage.items[getSelectedIndex() + step] ?? selectedItem));
  if (step) return afterSavingDraft(() => skipItem(step));
  if (event.key === "Escape") return cancelEdit;
  if (event.key !== "Enter") return null;
  if (event.repeat) return ignoreKey; // Auto-repeat must not accept values that the user has not seen.
  return hasCommandKey(event) && (() => inspector.bestAlternative && submitDecision(inspector.bestAlternative));
}

function cancelEdit() {
  if (inspector.isDirty) return inspector.resetInput();
  setAddMode(false);
  selectItem(null);
}

addEventListener("keydown", (event) => {
  if ($("review").hidden || !currentPage) return;
  if (event.target.matches("select") || document.querySelector(":popover-open")) return;
  const action =
    findGlobalAction(event) ||
    (isRepairingGrid ? findGridAction(event) : (isSheetShown && findSheetAction(event)) || findItemAction(event));
  if (!action) return;
  event.preventDefault();
  if (!isInputLocked()) action();
});
