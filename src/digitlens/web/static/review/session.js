// The state of the Review view, which is the current page, selection and mode, and its rendering.

import { $, formatCount, pluralise } from "../dom.js";
import { Viewer } from "../viewer.js";
import { refreshWorkspace, workspace } from "../workspace.js";
import { isAuditOpen } from "./audit.js";
import { Inspector } from "./inspector.js";
import { createAnnotation, describeLocation, isDoubtful } from "./items.js";
import { PageList } from "./page-list.js";
import { PageModel } from "./page-model.js";
import { ResultsPanel } from "./results-panel.js";
import { SheetView } from "./sheet-view.js";

export const pageList = new PageList();
export const viewer = new Viewer($("page-viewer"));
export const resultsPanel = new ResultsPanel($("results-panel"));
export const sheetView = new SheetView($("sheet-view"));
export const inspector = new Inspector();

export let currentPage = null;
export let selectedItem = null;
export let isSheetShown = false;
export let isRepairingGrid = false;
const renderListeners = [];
let latestOpenRequestId = 0;
let inputLockCount = 0;

/** Call `listener()` after each rendering of the page. */
export const subscribeToRender = (listener) => renderListeners.push(listener);

export const isInputLocked = () => inputLockCount > 0;

export const getSelectedIndex = () => currentPage.items.indexOf(selectedItem);

/** Run `navigate` with input disabled, so that a key press cannot apply to the item that is being left. */
export async function withInputLocked(navigate) {
  const addLocks = (count) => {
    inputLockCount += count;
    $("item-text").readOnly = $("grid-panel").ariaBusy = isInputLocked();
  };
  addLocks(1);
  try {
    await navigate();
  } finally {
    addLocks(-1);
  }
}

/** `notice` is a warning to show with the item: see `Inspector.setNotice`. */
export function selectItem(item, notice = null) {
  selectedItem = item ?? null;
  inspector.setNotice(notice);
  renderPage();
  if (selectedItem) viewer.revealBox(selectedItem.box);
  if (isRepairingGrid) $("grid-panel").focus({ preventScroll: true });
  else if (!selectedItem)
    $($("next-doubtful").hidden ? "review-summary" : "next-doubtful").focus({ preventScroll: true });
}

export function setSheetShown(isShown) {
  isSheetShown = isShown;
  selectItem(selectedItem ?? currentPage.items[0]);
}

/** Grid repair needs a selected cell, and ends when there is none. */
export function setRepairingGrid(isRepairing) {
  isRepairingGrid = isRepairing;
  selectItem(isRepairing && !selectedItem?.cell ? currentPage.items.find((item) => item.cell) : selectedItem);
}

export function renderPage({ preserveInput = false } = {}) {
  const { items, summary, statusMessage, image } = currentPage;
  if (selectedItem && selectedItem.state !== "new") {
    // Each response replaces the item objects. Typed text outlives its item, as a new one.
    const draftItem = preserveInput && inspector.isDirty ? createNewItem(selectedItem.box) : null;
    selectedItem = items.includes(selectedItem) ? selectedItem : (currentPage.findItem(selectedItem.box) ?? draftItem);
  }
  isRepairingGrid &&= Boolean(selectedItem?.cell);
  const showsSheet = isSheetShown && items.length > 0 && !statusMessage && !isRepairingGrid && !viewer.isDrawing;
  $("page-pane").inert = false;
  $("page-name").textContent = summary.name + (summary.page > 1 ? `, page ${summary.page}` : "");
  Object.assign($("page-status"), { hidden: !statusMessage, textContent: statusMessage });
  $("remove-file").hidden = !summary.uploaded;
  $("sheet-toggle").ariaPressed = isSheetShown;
  Object.assign($("grid-toggle"), { ariaPressed: isRepairingGrid, disabled: !items.some((item) => item.cell) });
  $("page-viewer").hidden = showsSheet;
  $("sheet-view").hidden = $("sheet-actions").hidden = !showsSheet;
  $("grid-panel").hidden = !isRepairingGrid;
  if (isRepairingGrid) $("grid-location").textContent = describeLocation(selectedItem);
  pageList.setCurrentPage(summary);
  viewer.editMode = isRepairingGrid ? "edges" : null;
  viewer.setAnnotations(
    items.map((item) => (isRepairingGrid && item.cell ? { box: item.box, tone: "outline" } : createAnnotation(item))),
    selectedItem?.box,
  );
  inspector.render(isRepairingGrid ? null : selectedItem, image, { preserveInput });
  renderProgress();
  resultsPanel.render(currentPage, getSelectedIndex());
  if (showsSheet) sheetView.render(currentPage, getSelectedIndex());
  for (const listener of renderListeners) listener();
}

export const createNewItem = (box) => ({ box, text: "", reading: "", state: "new" });

/** Render the count of remaining decisions, and the panel that replaces the inspector while nothing is selected. */
export function renderProgress() {
  const { doubtful, failing, pages } = workspace.totals;
  const pageCount = currentPage.items.filter(isDoubtful).length;
  const total = pages > 1 ? ` on this page, ${formatCount(doubtful)} in all` : "";
  $("remaining").textContent = `${pluralise(pageCount, "decision")} left${total}`;
  const hasItems = currentPage.items.length > 0;
  $("review-summary").hidden = Boolean(selectedItem) || !currentPage.isRead;
  $("next-doubtful").hidden = !doubtful || isAuditOpen();
  $("summary-title").textContent = hasItems
    ? describeProgress(doubtful, failing)
    : "No numbers were found on this page";
  $("summary-hint").textContent = hasItems
    ? "Select any value to change it, audit the ones that weren't flagged, or export."
    : "If there is one, choose Add a number and drag a box around it.";
}

function describeProgress(doubtfulCount, failingCount) {
  if (doubtfulCount) return `${pluralise(doubtfulCount, "doubtful value")} left`;
  if (!failingCount) return "✓ No doubtful values are left";
  return `No doubtful values are left, but checks still fail for ${pluralise(failingCount, "reviewed value")}`;
}

/** Return the doubtful items in review order: by default, those that would settle the most others come first. */
export function listDoubtfulItems() {
  const items = currentPage.items.filter(isDoubtful);
  if (pageList.order === "reading") return items;
  return items.sort((a, b) => (b.settles ?? 0) - (a.settles ?? 0) || a.confidence - b.confidence);
}

/** Show a page, and select the item with `box`, or by default the first doubtful item. */
export function openPage(pageId, box) {
  return withInputLocked(async () => {
    const requestId = ++latestOpenRequestId;
    if (currentPage?.id !== pageId) {
      const page = await PageModel.load(pageId);
      if (requestId !== latestOpenRequestId) return page.dispose();
      currentPage?.dispose();
      currentPage = page;
      viewer.setImage(page.image);
      sessionStorage.setItem("page", pageId);
      if (page.summary.pending) refreshWorkspace();
    }
    selectItem(box ? currentPage.findItem(box) : listDoubtfulItems()[0]);
  });
}

/** Reload the current page, preserving unsaved input. */
export async function reloadPage() {
  const [page, wasRead] = [currentPage, currentPage.isRead];
  await page.reload();
  if (page !== currentPage) return;
  if (wasRead || !page.isRead) return renderPage({ preserveInput: true });
  viewer.setImage(page.image);
  selectItem(listDoubtfulItems()[0]);
}

export function closePage() {
  sessionStorage.removeItem("page");
  currentPage = selectedItem = null;
  $("page-pane").inert = true;
  inspector.render(null);
  $("remaining").textContent = "";
}
