// The base of the panels that show one node for each item of a page.

import { getTone } from "./items.js";

const PLACEHOLDERS = { doubtful: "?", text: "…" }; // by state, for an item with empty text
const SCROLL_MARGIN = 40; // in CSS pixels

/** A subclass defines `createNode(index, page)`, `createSection(section, page)` and, optionally, `setText`. */
export class ItemPanel {
  /** Called with the index of a clicked item. */
  onSelect = () => {};
  nodes = [];
  #container;
  #layout = null;
  #selectedNode = null;

  constructor(container) {
    this.#container = container;
    const findNode = ({ target }) => target.closest("[data-index]");
    container.onmousedown = (event) => findNode(event) && event.preventDefault(); // Keeps the focus where it is.
    container.onclick = (event) => findNode(event) && this.onSelect(Number(findNode(event).dataset.index));
  }

  /** Nodes are reused while the layout is unchanged, so a decision on a page of thousands updates only one. */
  render(page, selectedIndex) {
    if (page.layout !== this.#layout) this.rebuild(page);
    page.items.forEach((item, index) => this.#updateNode(this.nodes[index], item));
    const node = this.nodes[selectedIndex];
    if (node === this.#selectedNode) return;
    this.#selectedNode?.classList.remove("selected");
    node?.classList.add("selected");
    this.#selectedNode = node;
    if (node) this.#scrollToNode(node);
  }

  rebuild(page) {
    this.#layout = page.layout;
    this.nodes = page.items.map((_, index) => {
      const node = this.createNode(index, page);
      node.dataset.index = index;
      return node;
    });
    this.#container.replaceChildren(...page.layout.sections.flatMap((section) => this.createSection(section, page)));
  }

  setText(node, text) {
    node.textContent = text;
  }

  #updateNode(node, item) {
    const text = item.state === "deleted" ? item.reading : item.text || (PLACEHOLDERS[item.state] ?? "");
    const className = `${getTone(item)} ${item.state}${item.confirmed_by ? " confirmed" : ""}`;
    if (node.renderKey === className + text) return;
    node.renderKey = className + text;
    node.className = className + (node === this.#selectedNode ? " selected" : "");
    this.setText(node, text);
  }

  /** Scroll only the container: on a phone, scrollIntoView would also scroll the text input out of the window. */
  #scrollToNode(node) {
    const [inner, outer] = [node.getBoundingClientRect(), this.#container.getBoundingClientRect()];
    const computeOverflow = (start, end) =>
      Math.min(0, inner[start] - outer[start] - SCROLL_MARGIN) + Math.max(0, inner[end] - outer[end] + SCROLL_MARGIN);
    this.#container.scrollBy(computeOverflow("left", "right"), computeOverflow("top", "bottom"));
  }
}
