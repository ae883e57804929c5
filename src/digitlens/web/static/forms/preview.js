// The preview of an unsaved form definition on a real page.

import { requestJson } from "../api.js";
import { $, pluralise, setSelectOptions } from "../dom.js";
import { createAnnotation, describeLocation, isDoubtful } from "../review/items.js";
import { PageModel } from "../review/page-model.js";
import { ResultsPanel } from "../review/results-panel.js";
import { Viewer } from "../viewer.js";

const viewer = new Viewer($("preview-viewer"));
const resultsPanel = new ResultsPanel($("preview-results"));
let page = null;

/** The files that were given for the current form, apart from its own image. */
export let sampleFiles = [];

/** Offer `files` for previews, and choose the one at `selectedIndex`; -1 is the form's own image. */
export function setSampleFiles(files, selectedIndex = 0) {
  sampleFiles = files;
  setSelectOptions($("preview-page"), [
    [-1, "The form's own image"],
    ...files.map((file, index) => [index, file.name]),
  ]);
  $("preview-page").value = files.length ? selectedIndex : -1;
}

/** Read the chosen page with `definition`, and show the result in place of the editor's image. */
export async function showPreview(formId, definition) {
  const [fields, file] = [new FormData(), sampleFiles[$("preview-page").value]];
  fields.set("form", formId);
  fields.set("definition", JSON.stringify(definition));
  if (file) fields.set("file", file);
  Object.assign($("form-preview"), { disabled: true, textContent: "Reading…" });
  try {
    const detail = await requestJson("POST", "forms/preview", fields);
    const bytes = Uint8Array.from(atob(detail.image), (character) => character.charCodeAt(0));
    const bitmap = await createImageBitmap(new Blob([bytes]));
    page?.dispose();
    page = new PageModel(detail, bitmap);
  } catch (error) {
    closePreview();
    throw error;
  } finally {
    Object.assign($("form-preview"), { disabled: false, textContent: "Preview" });
  }
  setPreviewShown(true);
  viewer.setImage(page.image);
  $("preview-summary").textContent = [
    pluralise(page.items.filter((item) => item.text).length, "value"),
    `${page.items.filter((item) => item.confirmed_by).length} confirmed`,
    `${page.items.filter(isDoubtful).length} doubtful`,
  ].join(", ");
  selectItem(-1);
}

export const closePreview = () => setPreviewShown(false);

function setPreviewShown(isShown) {
  $("preview").hidden = $("preview-viewer").hidden = !isShown;
  $("form-viewer").hidden = isShown;
}

function selectItem(index) {
  const item = page.items[index];
  viewer.setAnnotations(page.items.map(createAnnotation), item?.box);
  resultsPanel.render(page, index);
  const findings = [
    item?.reason,
    ...(item?.failed_checks ?? []),
    ...(item?.confirmed_by ?? []).map((name) => `✓ ${name}`),
  ];
  $("preview-detail").textContent = item ? [describeLocation(item), ...findings].filter(Boolean).join(" · ") : "";
}

viewer.onSelect = resultsPanel.onSelect = selectItem;
$("preview-close").onclick = closePreview;
