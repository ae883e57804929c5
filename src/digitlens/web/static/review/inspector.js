// The editor for the selected item: its enlarged crop, a text input, its checks and the alternative readings.

import { $, capitalise, createElement, formatPercent, pluralise, resetCanvas } from "../dom.js";
import { transformBox } from "../geometry.js";
import { BOX_COLOURS } from "../page-image.js";
import { describeLocation, drawCrop, getTone, isReviewed } from "./items.js";

const STATE_LABELS = { read: "Not flagged", text: "Not a number" };

const input = $("item-text");

export class Inspector {
  /** Called with the text chosen for the item; "" deletes it. */
  onSubmit = () => {};
  #item = null;
  #image = null;

  constructor() {
    $("inspector").onsubmit = (event) => {
      event.preventDefault();
      this.onSubmit(this.text);
    };
    $("item-delete").onclick = () => this.onSubmit("");
    input.oninput = () => this.#renderSubmitLabel();
    new ResizeObserver(() => this.#drawCrop()).observe($("crop"));
  }

  get text() {
    return input.value.trim();
  }

  /** Whether the input differs from the item's text. */
  get isDirty() {
    return Boolean(this.#item) && input.value !== this.#item.text;
  }

  get bestAlternative() {
    return this.#item?.suggestion ?? this.#item?.alternatives?.[0];
  }

  /** Show a warning, {text, action?}, or hide it if `notice` is null. An action is {label, run}. */
  setNotice(notice) {
    $("item-notice").hidden = !notice;
    if (!notice) return;
    const { text, action } = notice;
    const button = action ? createElement("button", { type: "button", onclick: action.run }, action.label) : null;
    $("item-notice").replaceChildren(createElement("span", {}, text, " ", button));
  }

  /** Show `item`, or hide the inspector if it is null. With `preserveInput`, unsaved input and the caret are kept. */
  render(item, image, { preserveInput = false } = {}) {
    const shouldResetInput = !preserveInput || (!this.isDirty && item?.text !== input.value);
    this.#item = item;
    this.#image = image;
    $("inspector").hidden = !item;
    if (!item) return;
    $("item-location").textContent = describeLocation(item);
    Object.assign($("item-state"), { textContent: describeState(item), className: `badge ${getTone(item)}` });
    $("item-reason").textContent = describeReason(item);
    $("item-checks").replaceChildren(...createCheckList(item));
    $("item-alternatives").replaceChildren(...this.#createAlternatives(item));
    $("item-delete").disabled = !item.text;
    this.#drawCrop();
    if (shouldResetInput) this.resetInput();
    this.#renderSubmitLabel();
  }

  /** Restore the item's text, and select it so that typing replaces it. */
  resetInput({ focus = true } = {}) {
    input.value = this.#item?.text ?? "";
    if (focus) {
      input.focus({ preventScroll: true });
      input.select();
    }
    this.#renderSubmitLabel();
  }

  #renderSubmitLabel() {
    $("item-save").textContent = this.isDirty || this.#item?.state === "new" ? "Save" : "Accept";
  }

  #createAlternatives({ suggestion, alternatives = [], text, reading, repaired_from: firstReading }) {
    const createButton = (candidate, className = "") =>
      createElement("button", { type: "button", className, onclick: () => this.onSubmit(candidate) }, candidate);
    const candidates = [...new Set([reading, firstReading, ...alternatives])].filter(
      (candidate) => candidate && candidate !== text && candidate !== suggestion,
    );
    return [
      ...(suggestion ? ["Would pass", createButton(suggestion, "suggested")] : []),
      ...(candidates.length ? ["Or", ...candidates.map((candidate) => createButton(candidate))] : []),
    ];
  }

  #drawCrop() {
    if (!this.#item || !this.#image) return resetCanvas($("crop"));
    const { context, transform } = drawCrop($("crop"), this.#image, this.#item, 0.87);
    Object.assign(context, { strokeStyle: BOX_COLOURS[getTone(this.#item)] ?? BOX_COLOURS.info, lineWidth: 2 });
    context.strokeRect(...transformBox(transform, this.#item.box, 4));
  }
}

function describeState({ state, confidence, confirmed_by: confirmingChecks }) {
  const label = state === "read" && confirmingChecks ? "Confirmed" : (STATE_LABELS[state] ?? capitalise(state));
  return state === "read" || state === "doubtful" ? `${label} · ${formatPercent(confidence)}` : label;
}

function describeReason(item) {
  if (item.state === "new") return "Type the number in this box.";
  if (isReviewed(item)) return "";
  const sentences = [
    item.reason,
    item.repaired_from && `repaired from ${item.repaired_from}`,
    item.settles && `may settle ${pluralise(item.settles, "other value")}`,
  ];
  return sentences.filter(Boolean).map(capitalise).join(" · ");
}

function createCheckList({ failed_checks: failedChecks = [], confirmed_by: confirmingChecks = [] }) {
  return [
    ...failedChecks.map((check) => createElement("li", { className: "danger" }, `✗ ${capitalise(check)}`)),
    ...confirmingChecks.map((check) => createElement("li", { className: "success" }, `✓ ${capitalise(check)}`)),
  ];
}
