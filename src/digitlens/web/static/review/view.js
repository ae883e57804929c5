// The Review view: connects its controls to their actions, and follows changes in the workspace.

import { requestJson } from "../api.js";
import { $ } from "../dom.js";
import { refreshWorkspace, subscribeToWorkspace } from "../workspace.js";
import { closeAudit, openAudit, startAudit } from "./audit.js";
import { acceptBand, addNumber, saveDraft, setAddMode, submitDecision } from "./decisions.js";
import { moveBoundary, repairGrid, setAxis } from "./grid-repair.js";
import { clearHistory, redoAction, renderHistoryButtons, undoAction } from "./history.js";
import { isDoubtful } from "./items.js";
import { openFirstAuditSample, openNextDoubtfulPage, skipItem } from "./navigation.js";
import { waitUntilSaved } from "./page-model.js";
import {
  closePage,
  currentPage,
  inspector,
  isInputLocked,
  openPage,
  pageList,
  reloadPage,
  renderProgress,
  resultsPanel,
  selectedItem,
  selectItem,
  sheetView,
  subscribeToRender,
  viewer,
} from "./session.js";
import { afterSavingDraft, toggleGridRepair, toggleSheet } from "./shortcuts.js";

async function removeFile() {
  if (!confirm(`Remove ${currentPage.summary.name} and every decision on it?`)) return;
  await requestJson("DELETE", `pages/${currentPage.id}`);
  clearHistory();
  closePage();
  await refreshWorkspace();
}

function toggleAddMode() {
  setAddMode(!viewer.isDrawing);
  selectItem(selectedItem);
}

function bindButtons(selector, action) {
  for (const button of $("review").querySelectorAll(selector)) button.onclick = () => action(button.dataset);
}

pageList.onSelect = afterSavingDraft((pageId) => openPage(pageId));
viewer.onSelect =
  resultsPanel.onSelect =
  sheetView.onSelect =
    afterSavingDraft((index) => selectItem(currentPage.items[index]));
viewer.onDraw = afterSavingDraft(addNumber);
viewer.onMoveEdge = moveBoundary;
inspector.onSubmit = submitDecision;
subscribeToRender(renderHistoryButtons);

bindButtons(".undo", undoAction);
bindButtons(".redo", redoAction);
bindButtons("#sheet-actions [data-axis]", ({ axis }) => acceptBand(axis));
bindButtons("#grid-panel [data-axis]", ({ axis }) => setAxis(axis));
bindButtons("#grid-panel [data-kind]", ({ kind, side }) => repairGrid(kind, side));
$("sheet-toggle").onclick = toggleSheet;
$("grid-toggle").onclick = $("grid-done").onclick = toggleGridRepair;
$("item-skip").onclick = afterSavingDraft(() => skipItem(1));
$("next-doubtful").onclick = () =>
  currentPage.items.some(isDoubtful) ? openPage(currentPage.id) : openNextDoubtfulPage();
$("add-number").onclick = afterSavingDraft(toggleAddMode);
$("remove-file").onclick = removeFile;
$("audit-open").onclick = () => saveAllEdits().then(openAudit).then(openFirstAuditSample);
$("audit-restart").onclick = () => saveAllEdits().then(startAudit).then(openFirstAuditSample);
$("audit-close").onclick = afterSavingDraft(() => {
  closeAudit();
  return openPage(currentPage.id);
});
addEventListener("beforeunload", (event) => inspector.isDirty && event.preventDefault());

subscribeToWorkspace(async ({ totals, model }, previousState) => {
  $("review").classList.toggle("empty", !totals.pages);
  pageList.setTotals(totals);
  if (currentPage) renderProgress();
  if (previousState && model !== previousState.model) closeAudit();
  if (!totals.pages) return;
  const hasChanged =
    model !== previousState?.model || ["pages", "pending"].some((key) => totals[key] !== previousState.totals[key]);
  if (hasChanged) await pageList.reload();
  // The server may have queued the current page itself, but only in a change that began with an empty queue.
  if (currentPage && (currentPage.summary.pending || (hasChanged && !previousState.totals.pending))) await reloadPage();
  if (currentPage || isInputLocked() || !pageList.firstPageId) return;
  const initialPageId = Number(sessionStorage.getItem("page")) || pageList.firstPageId;
  await openPage(initialPageId).catch(() => openPage(pageList.firstPageId));
});

/** Save any typed text, and resolve once every action has reached the server. */
export function saveAllEdits() {
  saveDraft();
  return waitUntilSaved();
}

/** Restore the focus and viewport when the view is shown. */
export function activate() {
  if (currentPage) selectItem(selectedItem);
}

export const deactivate = saveDraft;

/** Show the first page of an upload, which may be the current page uploaded again. */
export async function openUploadedPage(pageId) {
  saveDraft();
  await (currentPage?.id === pageId ? reloadPage() : openPage(pageId));
}
