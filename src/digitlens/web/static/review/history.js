// Undo and redo. The server keeps each page's actions; this module remembers the order of the pages.

import { $, showToast } from "../dom.js";
import { refreshWorkspace } from "../workspace.js";
import { isAuditOpen, refreshAudit } from "./audit.js";
import { currentPage, openPage, selectedItem, selectItem, withInputLocked } from "./session.js";

// The page id of each action since the document was loaded. When a stack is empty, the current page is used.
const undoStack = [];
const redoStack = [];

/** Record an action on page `pageId`, unless the `request` that saves it fails. Return `request`. */
export function recordAction(pageId, request) {
  undoStack.push(pageId);
  redoStack.length = 0;
  request.catch(() => undoStack.pop());
  return request;
}

export function clearHistory() {
  undoStack.length = redoStack.length = 0;
}

export const undoAction = () => toggleAction(false);

export const redoAction = () => toggleAction(true);

function toggleAction(isRedo) {
  const [source, destination] = isRedo ? [redoStack, undoStack] : [undoStack, redoStack];
  return withInputLocked(async () => {
    const pageId = source.pop() ?? currentPage.id;
    if (pageId !== currentPage.id) await openPage(pageId);
    const { focus, description } = await (isRedo ? currentPage.redoAction() : currentPage.undoAction());
    destination.push(pageId);
    const box = focus ?? selectedItem?.box;
    selectItem(box && currentPage.findItem(box));
    const action = isRedo ? { label: "Undo", run: undoAction } : { label: "Redo", run: redoAction };
    showToast(`${isRedo ? "Redone" : "Undone"}: ${description}`, { tone: "info", action });
    await Promise.all([refreshWorkspace(), isAuditOpen() && refreshAudit()]);
  });
}

export function renderHistoryButtons() {
  for (const button of $("review").querySelectorAll(".undo"))
    button.disabled = !undoStack.length && !currentPage?.canUndo;
  for (const button of $("review").querySelectorAll(".redo"))
    button.hidden = !redoStack.length && !currentPage?.canRedo;
}
