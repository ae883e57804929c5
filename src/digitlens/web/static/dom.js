// DOM and formatting helpers. Text is inserted only as text nodes, so it is never parsed as markup.

const MAX_TOASTS = 3;
const TOAST_DURATION_MS = 8000;
const PERSISTENT_TONES = ["warning", "danger"];

export const $ = (id) => document.getElementById(id);

/** Children that are null or false are skipped. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

export const formatCount = (count) => count.toLocaleString("en");

export const pluralise = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatPercent = (fraction) => `${(100 * fraction).toFixed(1).replace(/\.0$/, "")}%`;

export const getFileName = (path) => path.split(/[\\/]/).pop();

export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Return the three cells of a row in a `.meters` grid: label, bar and percentage. */
export const createMeterRow = (label, fraction, tone) => [
  createElement("b", {}, label),
  createElement("progress", { value: fraction, className: tone, ariaLabel: label }),
  createElement("span", {}, formatPercent(fraction)),
];

/** Resize `canvas` to device pixels, clear it, and return its 2D context scaled to CSS pixels. */
export function resetCanvas(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * Show `message` in the status bar, with an optional `action`, {label, run}. A warning or an error stays until it is
 * dismissed. Any other message expires, or is replaced by the next.
 */
export function showToast(message, { tone = "success", action } = {}) {
  const container = $("toasts");
  for (const toast of [...container.children])
    if (toast.isTransient || toast.firstChild.textContent === message) toast.remove();
  const dismiss = () => toast.remove();
  const runAction = () => {
    dismiss();
    return action.run();
  };
  const toast = createElement(
    "div",
    { className: `toast ${tone}`, isTransient: Boolean(action) || !PERSISTENT_TONES.includes(tone) },
    createElement("span", {}, message),
    action ? createElement("button", { onclick: runAction }, action.label) : null,
    createElement("button", { className: "subtle", ariaLabel: "Dismiss", onclick: dismiss }, "✕"),
  );
  container.append(toast);
  if (container.children.length > MAX_TOASTS) container.firstChild.remove();
  if (toast.isTransient) setTimeout(dismiss, TOAST_DURATION_MS);
}

/** Replace the options of `select` with [value, label] pairs, keeping the selected value if it is among them. */
export function setSelectOptions(select, options) {
  const selectedValue = select.value;
  select.replaceChildren(
    ...options.map(([value, label]) =>
      createElement("option", { value, selected: `${value}` === selectedValue }, label),
    ),
  );
}

/** Call `onFiles(files)` when files are chosen in `input`. */
export function bindFileInput(input, onFiles) {
  input.onchange = () => {
    const files = [...input.files];
    input.value = ""; // Otherwise choosing the same file again fires no change event.
    if (files.length) return onFiles(files);
  };
}

const isCommand = (event, key, hasShift) =>
  (event.ctrlKey || event.metaKey) && event.shiftKey === hasShift && event.key.toLowerCase() === key;

/** Return whether `event` is Ctrl+Z. Command stands for Ctrl here and in `isRedoShortcut`. */
export const isUndoShortcut = (event) => isCommand(event, "z", false);

/** Return whether `event` is Ctrl+Shift+Z or Ctrl+Y. */
export const isRedoShortcut = (event) => isCommand(event, "z", true) || isCommand(event, "y", false);
