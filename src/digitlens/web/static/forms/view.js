// The Forms view: an editor for the fields, tables and checks of a form, drawn on its reference image.

import { downloadFile, fetchBitmap, requestJson, sendRequest, uploadFile } from "../api.js";
import { $, bindFileInput, createElement, pluralise, showToast } from "../dom.js";
import { PageImage } from "../page-image.js";
import { uploadFiles } from "../uploads.js";
import { Viewer } from "../viewer.js";
import { haveFormsChanged, refreshWorkspace, subscribeToWorkspace, workspace } from "../workspace.js";
import {
  createCheckPanel,
  createFieldPanel,
  createFormControls,
  createTablePanel,
  generateUniqueName,
} from "./panels.js";
import { closePreview, sampleFiles, setSampleFiles, showPreview } from "./preview.js";

const MAX_DIVIDERS = 500;

const viewer = new Viewer($("form-viewer"));

let currentForm = null; // an element of workspace.forms
let definition = null; // the content of its form file, edited in place
let savedJson = ""; // `definition` when it was last loaded or saved
let revision = null; // the ETag of the form file when it was last loaded or saved
let selectedEntry = null; // a field, table or check of `definition`
let activeTool = null; // "field", "table", or null to pan

const getRegions = () => [...definition.fields, ...definition.tables];

const isDirty = () => Boolean(definition) && JSON.stringify(definition) !== savedJson;

const confirmDiscard = () => !isDirty() || confirm("Discard the unsaved changes to this form?");

/** Create and open a form whose image is the first of `files`. The others are kept, to preview and to read. */
export async function createForm([imageFile, ...otherFiles]) {
  if (!confirmDiscard()) return;
  await openForm(await uploadFile("forms", imageFile));
  setSampleFiles(otherFiles);
  if (otherFiles.length)
    showToast(
      `The form is drawn on ${imageFile.name}. Preview and Read use the other ${pluralise(otherFiles.length, "file")}.`,
    );
  await refreshWorkspace();
}

async function openForm(form) {
  const [response, bitmap] = await Promise.all([
    sendRequest("GET", `forms/${form.id}`),
    fetchBitmap(`forms/${form.id}/image`),
  ]);
  definition = { fields: [], tables: [], checks: [], ...(await response.json()) };
  [currentForm, revision, savedJson] = [form, response.headers.get("ETag"), JSON.stringify(definition)];
  $("form-name").value = form.name;
  $("form-error").hidden = true;
  $("form-settings").replaceChildren(...createFormControls(definition));
  setSampleFiles([]);
  closePreview();
  viewer.setImage(new PageImage(bitmap, form.width, form.height));
  renderFormList();
  selectEntry(null);
}

/** Run `action`, and show its error, if any, above the settings that it is about. */
async function withErrorShown(action) {
  try {
    await action();
    $("form-error").hidden = true;
  } catch (error) {
    Object.assign($("form-error"), { hidden: false, textContent: error.message }).scrollIntoView({ block: "nearest" });
  }
}

async function saveForm() {
  const submittedJson = JSON.stringify(definition);
  $("form-save").disabled = true;
  await withErrorShown(async () => {
    const response = await sendRequest("PUT", `forms/${currentForm.id}`, definition, { "If-Match": revision });
    [revision, savedJson] = [response.headers.get("ETag"), submittedJson];
  });
  await refreshWorkspace().finally(renderEditor);
}

const previewForm = () => withErrorShown(() => showPreview(currentForm.id, definition));

async function renameForm() {
  await withErrorShown(() => requestJson("PATCH", `forms/${currentForm.id}`, { name: $("form-name").value }));
  await refreshWorkspace();
}

async function deleteForm() {
  if (!confirm(`Delete the form ${currentForm.name}?`)) return;
  await withErrorShown(async () => {
    await requestJson("DELETE", `forms/${currentForm.id}`);
    currentForm = definition = null;
    await refreshWorkspace();
    await activate();
  });
}

/** Read the form's sample files with it, or ask for files if it has none. */
function readPages() {
  if (!sampleFiles.length) return $("form-pages").click();
  const files = sampleFiles;
  setSampleFiles([]);
  return uploadFiles(files, currentForm.id);
}

/** Add a field or a table, as `kind` says. A table without `box` is found by its structure. */
function addRegion(kind, box) {
  const [regions, defaults] =
    kind === "table" ? [definition.tables, { columns: [{ name: "column 1" }] }] : [definition.fields, {}];
  regions.push({ name: generateUniqueName(kind, regions), ...(box && { box }), ...defaults });
  selectEntry(regions.at(-1));
  viewer.editMode = null; // Otherwise drawing an adjacent box from this one's corner would resize this one.
  const nameInput = $("form-regions").querySelector("[open] input");
  nameInput.focus();
  nameInput.select();
}

function setSelectedBox(box) {
  selectedEntry.box = box;
  selectEntry(selectedEntry);
}

/** Rebuild all panels, with that of `entry` expanded. */
function selectEntry(entry) {
  selectedEntry = entry;
  viewer.editMode = "box";
  $("form-regions").replaceChildren(
    ...createPanels(definition.fields, createFieldPanel),
    ...createPanels(definition.tables, createTablePanel),
  );
  renderChecks();
  renderEditor();
}

function renderChecks() {
  $("form-checks").replaceChildren(...createPanels(definition.checks, createCheckPanel));
}

function createPanels(entries, createPanel) {
  return entries.map((entry) => {
    const panel = createPanel(entry, definition, () => selectEntry(entry));
    Object.assign(panel, { name: "entry", open: entry === selectedEntry });
    panel.firstChild.onclick = () => {
      selectedEntry = panel.open ? null : entry; // The click toggles `open` after this handler.
      viewer.editMode = "box";
      renderEditor();
    };
    return panel;
  });
}

function renderEditor() {
  $("form-pane").inert = $("form-panel").inert = !definition;
  if (!definition) return;
  const getBox = ({ box }) => (box?.length === 4 ? box : [0, 0, 0, 0]);
  const annotations = getRegions().map((region) => ({
    box: getBox(region),
    tone: region.box ? "info" : "neutral",
    label: region.name,
    dividers: computeDividers(region),
  }));
  viewer.setAnnotations(
    annotations,
    selectedEntry?.box && getRegions().includes(selectedEntry) ? getBox(selectedEntry) : null,
  );
  $("form-save").disabled = !isDirty();
  $("form-download").disabled = $("form-saved").hidden = isDirty() || !currentForm.path;
  // A form has either boxes on its image, or tables that are found by their structure.
  const hasBoxes = getRegions().some((region) => region.box);
  $("add-structure").hidden = hasBoxes;
  $("draw-field").disabled = $("draw-table").disabled = !hasBoxes && definition.tables.length > 0;
  viewer.isDrawing = Boolean(activeTool) && !$("draw-field").disabled;
  $("form-use").textContent =
    `Read ${sampleFiles.length ? pluralise(sampleFiles.length, "file") : "pages"} with this form`;
  $("form-path").textContent = currentForm.path;
}

/** Return the inner boundaries of a region's columns (or comb boxes) and rows, as fractions of its size. */
function computeDividers({ columns, comb, rows }) {
  const createEqualSizes = (count = 1) => Array.from({ length: Math.min(count, MAX_DIVIDERS) }, () => 1);
  const computeBoundaries = (sizes) => {
    const totalSize = sizes.reduce((sum, size) => sum + size, 0);
    let cumulativeSize = 0;
    return sizes.slice(0, -1).map((size) => (cumulativeSize += size) / totalSize);
  };
  return {
    vertical: computeBoundaries(columns?.map((column) => column.width ?? 1) ?? createEqualSizes(comb)),
    horizontal: computeBoundaries(createEqualSizes(rows)),
  };
}

function renderFormList() {
  const listItems = workspace.forms.map((form) => {
    const button = createElement(
      "button",
      { ariaCurrent: form.id === currentForm?.id || null, onclick: () => confirmDiscard() && openForm(form) },
      createElement("span", { className: "name" }, form.name),
    );
    return createElement("li", {}, button);
  });
  $("form-list").replaceChildren(...listItems);
}

function toggleTool(tool) {
  activeTool = tool === activeTool ? null : tool;
  closePreview();
  renderEditor();
  $("draw-field").ariaPressed = activeTool === "field";
  $("draw-table").ariaPressed = activeTool === "table";
}

$("form-save").onclick = saveForm;
$("form-download").onclick = () => downloadFile(`forms/${currentForm.id}/files`);
$("form-use").onclick = readPages;
$("form-preview").onclick = $("preview-page").onchange = previewForm;
$("preview-choose").onclick = () => $("preview-files").click();
$("form-name").onchange = renameForm;
$("form-delete").onclick = deleteForm;
$("add-structure").onclick = () => addRegion("table");
$("new-form").onclick = $("choose-reference").onclick = () => $("reference").click();
$("form-regions").addEventListener("input", renderChecks); // A name that they refer to may have changed.
bindFileInput($("reference"), createForm);
bindFileInput($("form-pages"), (files) => uploadFiles(files, currentForm.id));
bindFileInput($("preview-files"), (files) => {
  setSampleFiles([...sampleFiles, ...files], sampleFiles.length);
  return previewForm();
});
viewer.onSelect = (index) => selectEntry(getRegions()[index]);
viewer.onDraw = (box) => addRegion(activeTool ?? "field", box);
viewer.onEdit = setSelectedBox;
$("add-check").onclick = () => {
  const [table] = definition.fields.length ? [] : definition.tables;
  definition.checks.push({ kind: "sum", ...(table && { table: table.name }) });
  selectEntry(definition.checks.at(-1));
};
$("draw-field").onclick = () => toggleTool("field");
$("draw-table").onclick = () => toggleTool("table");
for (const eventType of ["input", "change"]) $("forms").addEventListener(eventType, renderEditor);
addEventListener("beforeunload", (event) => isDirty() && event.preventDefault());
toggleTool("field");

subscribeToWorkspace((state, previousState) => {
  if (!haveFormsChanged(state, previousState)) return;
  $("forms").classList.toggle("empty", !state.forms.length);
  currentForm = state.forms.find((form) => form.id === currentForm?.id) ?? currentForm;
  renderFormList();
  renderEditor();
});

/** Open the first form when the view is shown with none open. */
export function activate() {
  if (!currentForm && workspace.forms.length) return openForm(workspace.forms[0]);
}
