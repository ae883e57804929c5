// Renders a page's items as form fields, tables and text lines.

import { createElement } from "../dom.js";
import { ItemPanel } from "./item-panel.js";
import { isInLine } from "./items.js";

const createHeader = (scope, text) => createElement("th", { scope }, text);

export class ResultsPanel extends ItemPanel {
  createNode(index, { items }) {
    const [rowSpan, colSpan] = items[index].span ?? [];
    return isInLine(items[index]) ? createElement("span") : createElement("td", rowSpan ? { rowSpan, colSpan } : {});
  }

  createSection({ kind, title, grid, rows }, { items, fileNameFields }) {
    const getNodes = (indices) => indices.map((index) => this.nodes[index]);
    const heading = createElement("h2", {}, title);
    if (kind === "lines")
      return [heading, ...rows.map((indices) => createElement("div", { className: "line" }, ...getNodes(indices)))];
    const tableRows = rows.map((indices, row) => {
      const label = kind === "fields" ? items[indices[0]].name : items[indices[0]]?.row_kind;
      const className = row < (grid?.header_rows ?? 0) ? "header" : "";
      return createElement("tr", { className }, label ? createHeader("row", label) : null, ...getNodes(indices));
    });
    if (grid?.name) {
      const labels = [...(items[rows[0][0]].row_kind ? [""] : []), ...rows[0].map((index) => items[index].name)];
      tableRows.unshift(createElement("tr", {}, ...labels.map((label) => createHeader("col", label))));
    }
    const isFirstSection = rows.some((indices) => indices[0] === 0);
    const fixedFields = Object.entries(isFirstSection ? fileNameFields : {}).map(([name, text]) =>
      createElement("p", { className: "muted" }, `${name}, from the file name: ${text}`),
    );
    return [heading, ...fixedFields, createElement("table", {}, ...tableRows)];
  }
}
