// Settings panels for a form's fields, tables and checks. Each control edits `entry[key]` in place.

import { createElement } from "../dom.js";

const VALUE_KINDS = {
  "": { label: "Number", keys: ["pattern", "range", "decimals", "decimal", "comb", "required", "luhn"] },
  checkbox: { label: "Check box", keys: ["required"] },
  bubbles: { label: "Bubbles", keys: ["options", "required"] },
};
const CHECK_KINDS = {
  sum: { label: "Sum", keys: ["total", "total_row"] },
  mean: { label: "Mean", keys: ["total", "total_row"] },
  compare: { label: "Comparison", keys: ["operator"] },
  counter: { label: "Counter", keys: [] },
};
const DECIMAL_MARKS = Object.entries({ "": "Either", ".": "Point", ",": "Comma" });
const OPERATORS = Object.entries({ ">=": "at least", ">": "greater", "<=": "at most", "<": "less" });

const openColumns = new WeakSet(); // the columns whose panels stay expanded when the panels are rebuilt

/** Set `entry[key]`, or delete it if `value` is empty, so that the form file omits defaults. */
function updateSetting(entry, key, value) {
  if (value === "" || value === false || value?.length === 0) delete entry[key];
  else entry[key] = value;
}

function createTextInput(
  entry,
  key,
  label,
  { className = "", parse = String, value = entry[key], ...properties } = {},
) {
  const oninput = ({ target }) => updateSetting(entry, key, target.value.trim() && parse(target.value.trim()));
  const input = createElement("input", { value: value ?? "", spellcheck: false, oninput, ...properties });
  return createElement("label", { className }, label, input);
}

const createNumberInput = (entry, key, label, properties) =>
  createTextInput(entry, key, label, { type: "number", parse: Number, ...properties });

/** A comma-separated list. With `numeric`, an invalid number stays a string, which the server's validation reports. */
function createListInput(entry, key, label, { numeric = false, ...properties }) {
  const parseElement = (text) => (numeric && Number.isFinite(Number(text)) ? Number(text) : text);
  const parse = (text) =>
    text
      .split(",")
      .map((part) => part.trim())
      .filter(Boolean)
      .map(parseElement);
  return createTextInput(entry, key, label, { parse, value: entry[key]?.join(", "), ...properties });
}

/** `options` are [value, label] pairs. */
function createSelect(entry, key, label, options) {
  const onchange = ({ target }) => updateSetting(entry, key, target.value);
  const optionElements = options.map(([value, text]) =>
    createElement("option", { value, selected: value === (entry[key] ?? "") }, text),
  );
  return createElement("label", {}, label, createElement("select", { onchange }, ...optionElements));
}

function createCheckbox(entry, key, label) {
  const onchange = ({ target }) => updateSetting(entry, key, target.checked);
  const input = createElement("input", { type: "checkbox", checked: entry[key], onchange });
  return createElement("label", { className: "checkbox" }, input, label);
}

const createButton = (text, onclick) => createElement("button", { onclick }, text);

/** Renaming `entry` also renames it wherever `findReferences(name)` finds it, each an [object, key] pair. */
function createNameInput(entry, findReferences) {
  const label = createTextInput(entry, "name", "Name", { className: "wide" });
  let references = [];
  // They are found once, since a partly typed name may be empty or equal to another.
  label.lastChild.onfocus = () => entry.name && (references = findReferences(entry.name));
  label.oninput = () => references.forEach(([object, key]) => (object[key] = entry.name ?? ""));
  return label;
}

/** Return the [object, key] pairs at which `checks` have `name` as the value of `key`, or among its values. */
function findNameInChecks(checks, key, name) {
  const pairs = checks.flatMap((check) =>
    Array.isArray(check[key]) ? check[key].map((_, index) => [check[key], index]) : [[check, key]],
  );
  return pairs.filter(([object, property]) => object[property] === name);
}

const createBoxInput = (entry) =>
  createListInput(entry, "box", "Left, top, width, height", { numeric: true, className: "wide" });

/** Return the controls that fields and table columns have in common. Check boxes and bubbles need a known position. */
function createValueControls(entry, rebuild, { hasBox }) {
  const kindSelect = createKindSelect(entry, VALUE_KINDS, rebuild);
  const controls = {
    options: () => createListInput(entry, "options", "Options, in order", { placeholder: "A, B, C" }),
    pattern: () => createTextInput(entry, "pattern", "Pattern", { placeholder: "\\d{2}\\.\\d" }),
    range: () => createListInput(entry, "range", "Minimum, maximum", { numeric: true, placeholder: "0, 100" }),
    decimals: () => createNumberInput(entry, "decimals", "Decimals, written or not", { min: 0 }),
    decimal: () => createSelect(entry, "decimal", "Decimal mark", DECIMAL_MARKS),
    comb: () => hasBox && createNumberInput(entry, "comb", "Comb boxes", { min: 1 }),
    required: () => createCheckbox(entry, "required", "Required"),
    luhn: () => createCheckbox(entry, "luhn", "Luhn check digit"),
  };
  return [hasBox && kindSelect, ...VALUE_KINDS[entry.kind ?? ""].keys.map((key) => controls[key]())];
}

/** Choosing a kind deletes the settings that it lacks. `kinds` has the `label` and `keys` of each. */
function createKindSelect(entry, kinds, rebuild) {
  const options = Object.entries(kinds).map(([kind, { label }]) => [kind, label]);
  const select = createSelect(entry, "kind", "Kind", options);
  select.onchange = () => {
    const { keys } = kinds[entry.kind ?? ""];
    for (const key of Object.values(kinds).flatMap((kind) => kind.keys)) if (!keys.includes(key)) delete entry[key];
    if (keys.includes("operator")) entry.operator = ">=";
    rebuild();
  };
  return select;
}

/** Return a collapsible panel for `entry`, an element of `entries`. `rebuild()` is called after it is removed. */
function createPanel(entry, entries, rebuild, { getTitle, controls, actions = [] }) {
  const removeButton = createButton("Remove", () => {
    entries.splice(entries.indexOf(entry), 1);
    rebuild();
  });
  const summary = createElement("summary", {}, getTitle());
  const actionBar = createElement("div", { className: "actions" }, ...actions, removeButton);
  const settings = createElement("div", { className: "settings" }, ...controls, actionBar);
  const panel = createElement("details", { className: "entry" }, summary, settings);
  panel.addEventListener("input", () => (summary.textContent = getTitle()));
  return panel;
}

export function createFieldPanel(field, { fields, checks }, rebuild) {
  const findReferences = (name) => [
    ...findNameInChecks(
      checks.filter((check) => !check.table),
      "of",
      name,
    ),
    ...findNameInChecks(checks, "total", name),
  ];
  return createPanel(field, fields, rebuild, {
    getTitle: () => field.name ?? "Unnamed field",
    controls: [
      createNameInput(field, findReferences),
      ...createValueControls(field, rebuild, { hasBox: true }),
      createBoxInput(field),
    ],
  });
}

function createColumnPanel(column, table, checks, rebuild) {
  const findReferences = (name) => {
    const tableChecks = checks.filter((check) => check.table === table.name);
    return ["of", "total"].flatMap((key) => findNameInChecks(tableChecks, key, name));
  };
  const placement = table.box
    ? createNumberInput(column, "width", "Width, relative to the other columns", {
        className: "wide",
        step: "any",
        placeholder: 1,
      })
    : createNumberInput(column, "position", "Position in a wider table", {
        className: "wide",
        min: 1,
        placeholder: "found by itself",
      });
  const panel = createPanel(column, table.columns, rebuild, {
    getTitle: () => `Column: ${column.name ?? ""}`,
    controls: [
      createNameInput(column, findReferences),
      placement,
      ...createValueControls(column, rebuild, { hasBox: Boolean(table.box) }),
    ],
  });
  panel.open = openColumns.has(column);
  panel.ontoggle = () => (panel.open ? openColumns.add(column) : openColumns.delete(column));
  return panel;
}

export function createTablePanel(table, { tables, checks }, rebuild) {
  const addColumn = () => {
    for (const column of table.columns) openColumns.delete(column);
    table.columns.push({ name: generateUniqueName("column", table.columns) });
    openColumns.add(table.columns.at(-1));
    rebuild();
  };
  return createPanel(table, tables, rebuild, {
    getTitle: () => `Table: ${table.name ?? ""}`,
    controls: [
      createNameInput(table, (name) => findNameInChecks(checks, "table", name)),
      createNumberInput(table, "rows", "Rows", { min: 1, className: "wide", placeholder: "found on each page" }),
      createTextInput(table, "row_pattern", "Kinds of rows, in order", {
        className: "wide",
        placeholder: "such as (day{5} total)+",
      }),
      Boolean(table.box) && createBoxInput(table),
      ...table.columns.map((column) => createColumnPanel(column, table, checks, rebuild)),
    ],
    actions: [createButton("Add a column", addColumn)],
  });
}

export function createCheckPanel(check, { checks }, rebuild) {
  const controls = {
    total: () => createTextInput(check, "total", "Equals field or column"),
    total_row: () =>
      createTextInput(check, "total_row", "Or equals row", { placeholder: "a kind, or -1 for the last" }),
    operator: () => createSelect(check, "operator", "Each is, to the next", OPERATORS),
  };
  return createPanel(check, checks, rebuild, {
    getTitle: () =>
      `Check ${checks.indexOf(check) + 1}: ${CHECK_KINDS[check.kind].label.toLowerCase()} of ${check.of?.join(", ") ?? check.table ?? "…"}`,
    controls: [
      createKindSelect(check, CHECK_KINDS, rebuild),
      createTextInput(check, "table", "In table", { placeholder: "none" }),
      createListInput(check, "of", "Of these fields or columns", {
        className: "wide",
        placeholder: "names, separated by commas",
      }),
      ...CHECK_KINDS[check.kind].keys.map((key) => controls[key]()),
      createTextInput(check, "rows", "Kind of the rows checked", { placeholder: "all" }),
      createNumberInput(check, "first_row", "From row", { min: 1, placeholder: 1 }),
      createNumberInput(check, "tolerance", "Tolerance", { min: 0, step: "any", placeholder: 0 }),
    ],
  });
}

/** Return the controls for the settings of the whole form. */
export function createFormControls(definition) {
  return [
    createTextInput(definition, "file_name", "Fields in the file name", { placeholder: "such as (?P<station>\\d+)_" }),
    createCheckbox(definition, "repair", "Apply the likeliest reading that passes the checks"),
  ];
}

/** Return "`prefix` n" for an integer n such that none of `entries` has that name. */
export function generateUniqueName(prefix, entries) {
  const usedNames = new Set(entries.map((entry) => entry.name));
  let suffix = entries.length + 1;
  while (usedNames.has(`${prefix} ${suffix}`)) suffix++;
  return `${prefix} ${suffix}`;
}
