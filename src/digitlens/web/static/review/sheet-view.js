// Renders each item's crop above its text, so that a whole row or column can be compared at a glance.

import { createElement } from "../dom.js";
import { ItemPanel } from "./item-panel.js";
import { drawCrop } from "./items.js";

export class SheetView extends ItemPanel {
  #page = null;
  #observer;

  constructor(container) {
    super(container);
    // A crop is drawn when it first comes into view, which keeps a page of thousands quick to open.
    const drawVisibleCrops = (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        const item = this.#page.items[target.dataset.index];
        if (this.#page.image && item) drawCrop(target.firstChild, this.#page.image, item);
        this.#observer.unobserve(target);
      }
    };
    this.#observer = new IntersectionObserver(drawVisibleCrops, { root: container, rootMargin: "200px" });
  }

  rebuild(page) {
    this.#page = page;
    this.#observer.disconnect();
    super.rebuild(page);
    for (const node of this.nodes) this.#observer.observe(node);
  }

  createNode(index, { layout }) {
    const { column, span } = layout.positions[index];
    const crop = createElement("canvas", { width: 0, height: 0, ariaHidden: true });
    const node = createElement("div", { role: "cell" }, crop, createElement("span"));
    node.style.gridColumn = `${column + 2} / span ${span[1]}`;
    return node;
  }

  createSection({ kind, title, grid, rows }, { items }) {
    const createLabel = (role, text) => createElement("b", { role, title: text }, text);
    const createRow = (label, nodes, className = "") =>
      createElement("div", { role: "row", className }, createLabel("rowheader", label), ...nodes);
    const sheetRows = rows.map((indices, row) => {
      const first = items[indices[0]];
      const label = kind === "fields" ? first.name : `${row + 1} ${first?.row_kind ?? ""}`;
      const nodes = indices.map((index) => this.nodes[index]);
      return createRow(label, nodes, row < (grid?.header_rows ?? 0) ? "header" : "");
    });
    const columnLabels = grid?.name ? rows[0].map((index) => createLabel("columnheader", items[index].name)) : [];
    if (grid?.name) sheetRows.unshift(createRow("", columnLabels, "labels"));
    const isLabelled = kind === "fields" || items[rows[0][0]]?.row_kind;
    const properties = { role: "table", ariaLabel: title, className: isLabelled ? "labelled" : "" };
    return [createElement("h2", {}, title), createElement("div", properties, ...sheetRows)];
  }

  setText(node, text) {
    node.lastChild.textContent = text;
  }
}
