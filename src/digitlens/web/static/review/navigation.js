// Moving the selection through items, doubtful items, audit samples and pages.

import { getJson } from "../api.js";
import { areBoxesEqual } from "../geometry.js";
import { isAuditOpen, refreshAudit } from "./audit.js";
import { isDoubtful } from "./items.js";
import { waitUntilSaved } from "./page-model.js";
import {
  currentPage,
  getSelectedIndex,
  listDoubtfulItems,
  openPage,
  pageList,
  selectedItem,
  selectItem,
  withInputLocked,
} from "./session.js";

export function openNextDoubtfulPage() {
  return withInputLocked(async () => {
    await waitUntilSaved();
    const summary = await getJson(`pages/next?order=${pageList.order}&after=${currentPage.id}`);
    await (summary ? openPage(summary.id) : selectItem(null));
  });
}

export function openAdjacentPage(step) {
  const pageId = pageList.getAdjacentPageId(step);
  return pageId && openPage(pageId);
}

export const openFirstAuditSample = ([sample]) => (sample ? openPage(sample.page, sample.box) : selectItem(null));

export function findNextNonEmptyItem() {
  const index = getSelectedIndex();
  return index < 0 ? undefined : currentPage.items.slice(index + 1).find((item) => item.text);
}

/** Return the doubtful item after (`step` 1) or before (-1) the selection, or undefined at the end of the page. */
export function findAdjacentDoubtfulItem(step) {
  const candidates = pageList.order === "reading" ? currentPage.items : listDoubtfulItems();
  const items = step > 0 ? candidates : candidates.toReversed();
  return items.slice(items.indexOf(selectedItem) + 1).find(isDoubtful);
}

/** Select the item that is `step` (1 or -1) rows or columns from the selection, as `axis` says, if there is one. */
export function selectNeighbour(axis, step) {
  const index = getSelectedIndex();
  const neighbour = index < 0 ? 0 : (currentPage.layout.findNeighbour(index, axis, step) ?? index);
  selectItem(currentPage.items[neighbour]);
}

/** Go to the next (`step` 1) or previous (-1) doubtful item or audit sample, without a decision. */
export async function skipItem(step) {
  if (isAuditOpen()) {
    const samples = await waitUntilSaved().then(refreshAudit);
    const index = samples.findIndex(
      ({ page, box }) => page === currentPage.id && selectedItem && areBoxesEqual(box, selectedItem.box),
    );
    return openFirstAuditSample([samples.at((index + step) % samples.length)]);
  }
  const item = findAdjacentDoubtfulItem(step);
  if (item) selectItem(item);
  else if (step > 0) await openNextDoubtfulPage();
}
