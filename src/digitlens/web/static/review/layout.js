// The arrangement of a page's items in sections, rows and columns. Items are referred to by their index.

import { areBoxesEqual } from "../geometry.js";
import { isInLine } from "./items.js";

/**
 * A section is {kind, title, grid?, rows}: the form's "fields", a "table", or the "lines" of text outside both.
 * `rows[i]` lists the items that start in row i. `positions[index]` is {section, row, column, span}.
 */
export class Layout {
  sections = [];
  positions = [];
  #items;
  #gridsJson;

  constructor(items, grids) {
    this.#items = items;
    this.#gridsJson = JSON.stringify(grids);
    const groups = Map.groupBy(
      items.keys(),
      (index) => items[index].cell?.[0] ?? (items[index].name ? "fields" : "lines"),
    );
    for (const [key, indices] of groups) {
      const section = { ...describeSection(key, grids, groups.size), rows: [] };
      this.sections.push(section);
      indices.forEach((index, rank) => {
        const { cell, span = [1, 1], line } = items[index];
        const continuesRow = rank > 0 && isInLine(items[index]) && line === items[indices[rank - 1]].line;
        const row = cell?.[1] ?? section.rows.length - continuesRow;
        while (section.rows.length < row + span[0]) section.rows.push([]);
        this.positions[index] = { section, row, column: cell?.[2] ?? section.rows[row].length, span };
        section.rows[row].push(index);
      });
    }
  }

  /** Return whether `items` and `grids` have this layout, so that what was rendered for it can be reused. */
  matches(items, grids) {
    const isSame = (item, other) =>
      areBoxesEqual(item.box, other.box) &&
      item.line === other.line &&
      item.cell?.[1] === other.cell?.[1] &&
      item.name === other.name &&
      item.row_kind === other.row_kind;
    return (
      items.length === this.#items.length &&
      JSON.stringify(grids) === this.#gridsJson &&
      items.every((item, index) => isSame(item, this.#items[index]))
    );
  }

  /** Return the items in the same `axis`, "row" or "column", as item `index`. */
  listBand(index, axis) {
    const { section, row, column } = this.positions[index];
    if (axis === "row") return section.rows[row];
    return section.rows.flat().filter((other) => this.positions[other].column === column);
  }

  /** Return the item beside item `index`, one `step` (1 or -1) along `axis`, or undefined at the edge of the page. */
  findNeighbour(index, axis, step) {
    const { section, row, column, span } = this.positions[index];
    if (axis === "column") return section.rows[row][section.rows[row].indexOf(index) + step];
    for (let other = step > 0 ? row + span[0] : row - 1; section.rows[other]; other += step) {
      const candidates = section.rows[other];
      if (candidates.length) return candidates.findLast((i) => this.positions[i].column <= column) ?? candidates[0];
    }
    const rows = this.sections[this.sections.indexOf(section) + step]?.rows.filter((indices) => indices.length);
    return rows?.at(step > 0 ? 0 : -1)[0];
  }
}

function describeSection(key, grids, sectionCount) {
  if (key === "fields") return { kind: key, title: "Fields" };
  if (key === "lines") return { kind: key, title: sectionCount === 1 ? "Text" : "Elsewhere on the page" };
  const grid = grids[key];
  return { kind: "table", title: grid.name ?? grid.caption ?? `Table ${key + 1}`, grid };
}
