// The sidebar's list of pages.

import { getJson } from "../api.js";
import { $, createElement, formatCount, getFileName, pluralise } from "../dom.js";

const BATCH_SIZE = 100;

export class PageList {
  /** Called with the id of a clicked page. */
  onSelect = () => {};
  #summaries = [];
  #limit = BATCH_SIZE;
  #pageCount = 0;
  #currentPageId = null;
  #latestRequestId = 0;

  constructor() {
    $("order").value = localStorage.getItem("order") ?? "doubt";
    $("order").addEventListener("change", () => {
      localStorage.setItem("order", this.order);
      this.reload();
    });
  }

  /** "doubt" or "reading". */
  get order() {
    return $("order").value;
  }

  get firstPageId() {
    return this.#summaries[0]?.id;
  }

  /** Return the id of the page `offset` rows from the current one, or of the first page if that is not listed. */
  getAdjacentPageId(offset) {
    const index = this.#summaries.findIndex((summary) => summary.id === this.#currentPageId);
    return index < 0 ? this.firstPageId : this.#summaries[index + offset]?.id;
  }

  setTotals({ pages, pending, failed, doubtful, reviewed }) {
    this.#pageCount = pages;
    const counts = Object.entries({ "to read": pending, failed, doubtful, reviewed })
      .filter(([, count]) => count)
      .map(([label, count]) => `${formatCount(count)} ${label}`);
    $("totals").textContent = [pluralise(pages, "page"), ...counts].join(" · ");
  }

  async reload() {
    const requestId = ++this.#latestRequestId;
    const offsets = Array.from({ length: this.#limit / BATCH_SIZE }, (_, index) => index * BATCH_SIZE);
    const batches = await Promise.all(
      offsets.map((offset) => getJson(`pages?order=${this.order}&limit=${BATCH_SIZE}&offset=${offset}`)),
    );
    if (requestId !== this.#latestRequestId) return;
    this.#summaries = batches.flat();
    this.#render();
  }

  /** Highlight a page and update its counts. The list is not re-sorted, so rows never move under the pointer. */
  setCurrentPage(currentSummary) {
    const hasChanged = currentSummary.id !== this.#currentPageId;
    this.#currentPageId = currentSummary.id;
    this.#summaries = this.#summaries.map((summary) => (summary.id === currentSummary.id ? currentSummary : summary));
    this.#render();
    if (hasChanged) $("pages").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  #render() {
    const multiPageNames = new Set(this.#summaries.filter(({ page }) => page > 1).map(({ name }) => name));
    const buttons = this.#summaries.map((summary) => this.#createPageButton(summary, multiPageNames.has(summary.name)));
    if (this.#pageCount > this.#limit) {
      const onclick = () => {
        this.#limit += BATCH_SIZE;
        this.reload();
      };
      buttons.push(createElement("button", { className: "subtle", onclick }, "Show more"));
    }
    $("pages").replaceChildren(...buttons.map((button) => createElement("li", {}, button)));
  }

  #createPageButton(summary, showPageNumber) {
    const { id, name, page } = summary;
    return createElement(
      "button",
      { title: name, ariaCurrent: id === this.#currentPageId || null, onclick: () => this.onSelect(id) },
      createElement("span", { className: "name" }, getFileName(name)),
      showPageNumber && createElement("span", { className: "muted" }, `p. ${page}`),
      createStatusBadge(summary),
    );
  }
}

function createStatusBadge({ pending, error, doubtful, failing }) {
  const createBadge = (tone, text, title) => createElement("span", { className: `badge ${tone}`, title }, text);
  if (pending) return createBadge("neutral", "…", "Being read");
  if (error) return createBadge("danger", "!", error);
  if (doubtful) return createBadge("warning", doubtful, `${doubtful} doubtful`);
  if (failing) return createBadge("danger", "✗", `Checks still fail for ${pluralise(failing, "reviewed value")}`);
  return createBadge("success", "✓", "No doubtful values");
}
