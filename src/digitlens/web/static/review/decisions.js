// Accepting, correcting, adding and deleting values.

import { $, pluralise, showToast } from "../dom.js";
import { findNearestBox, isMostlyInside } from "../geometry.js";
import { refreshWorkspace } from "../workspace.js";
import { isAuditOpen, refreshAudit } from "./audit.js";
import { findLostRow, insertRowAt } from "./grid-repair.js";
import { recordAction, undoAction } from "./history.js";
import { isDoubtful, isInLine } from "./items.js";
import {
  findAdjacentDoubtfulItem,
  findNextNonEmptyItem,
  openFirstAuditSample,
  openNextDoubtfulPage,
  selectNeighbour,
} from "./navigation.js";
import {
  createNewItem,
  currentPage,
  getSelectedIndex,
  inspector,
  isInputLocked,
  isSheetShown,
  listDoubtfulItems,
  pageList,
  renderPage,
  selectedItem,
  selectItem,
  viewer,
  withInputLocked,
} from "./session.js";

const UNDO = { label: "Undo", run: undoAction };
const MAX_LISTED_VALUES = 5;

/** Save [item, text] pairs as one action, and then show the server's view of the page and any failed check. */
async function saveDecisions(decisions) {
  const [page, [[item, text]]] = [currentPage, decisions];
  let response;
  try {
    response = await recordAction(page.id, page.saveDecisions(decisions));
  } catch (error) {
    if (page === currentPage) selectItem(item);
    throw error;
  }
  if (page === currentPage) renderPage({ preserveInput: true });
  const [failedCheck] = findNearestBox(response.items, item.box)?.failed_checks ?? [];
  if (failedCheck && decisions.length === 1 && (text !== item.reading || !text))
    showToast(`Saved ${text || "a blank"}, but a check fails: ${failedCheck}`, { tone: "warning", action: UNDO });
  await refreshWorkspace();
}

/** Save `text` for the selected item, and advance. */
export async function submitDecision(text) {
  if (!selectedItem || isInputLocked()) return;
  const item = selectedItem;
  if (item.state === "new" && !text) return selectItem(null);
  const isProofreading = !isDoubtful(item) || isSheetShown;
  const nextItem = isProofreading ? findNextNonEmptyItem() : findAdjacentDoubtfulItem(1);
  const saveRequest = saveDecisions([[item, text]]);
  inspector.resetInput();
  if (isAuditOpen()) await withInputLocked(() => saveRequest.then(refreshAudit).then(openFirstAuditSample));
  else if (isProofreading || (nextItem && !item.settles)) await Promise.all([saveRequest, selectItem(nextItem)]);
  else await withInputLocked(() => saveRequest.then(advanceAfterChecks));
}

/** A decision may settle other values, so the next doubtful item is known only from the server's response. */
function advanceAfterChecks() {
  const nextItem = pageList.order === "reading" ? findAdjacentDoubtfulItem(1) : listDoubtfulItems()[0];
  return nextItem ? selectItem(nextItem) : openNextDoubtfulPage();
}

/** Save the text that was typed but not submitted, if any. Call this before the selection or the view changes. */
export function saveDraft() {
  if (!inspector.isDirty) return;
  const [item, { text }] = [selectedItem, inspector];
  if (text !== item.text) {
    showToast(text ? `Saved ${text}` : `Deleted ${item.text}`, { action: UNDO });
    saveDecisions([[item, text]]);
  }
  inspector.resetInput({ focus: false });
}

/** Accept the unreviewed values in the selection's `axis`, "row" or "column", and go to the next one. */
export async function acceptBand(axis) {
  saveDraft();
  if (getSelectedIndex() < 0) return;
  const items = currentPage.layout
    .listBand(getSelectedIndex(), axis)
    .map((index) => currentPage.items[index])
    .filter((item) => item.state === "read" || isDoubtful(item));
  const saveRequest = items.length && saveDecisions(items.map((item) => [item, item.text]));
  if (items.length) showToast(`Accepted ${pluralise(items.length, "value")}`, { action: UNDO });
  selectNeighbour(axis, 1);
  await saveRequest;
}

export function setAddMode(isEnabled) {
  viewer.isDrawing = $("add-number").ariaPressed = isEnabled;
}

/** Select the cell at the centre of `box`, or else a new item. Warn of the values that saving would replace. */
export function addNumber(box) {
  setAddMode(false);
  const { items } = currentPage;
  const cells = items.filter((item) => !isInLine(item));
  const cell = findNearestBox(cells, box);
  const lostRow = findLostRow(box, cell);
  if (lostRow?.isCertain) return insertRowAt(lostRow.neighbour, box);
  const replacedTexts = (cell ? [cell] : items.filter((item) => isInLine(item) && isMostlyInside(item.box, box)))
    .map((item) => item.text)
    .filter(Boolean);
  const listedTexts = replacedTexts.slice(0, MAX_LISTED_VALUES).join(", ");
  const warning = replacedTexts.length
    ? `What you type replaces ${listedTexts}${replacedTexts.length > MAX_LISTED_VALUES ? " and more" : ""}.`
    : lostRow && "This box is outside the table.";
  const action = lostRow && { label: "Insert a row here", run: () => insertRowAt(lostRow.neighbour, box) };
  selectItem(cell ?? createNewItem(box), warning && { text: warning, action });
}
