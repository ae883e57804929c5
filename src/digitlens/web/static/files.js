// File input: drop, paste and the file chooser, and the options that new files are read with.

import { $, bindFileInput, setSelectOptions } from "./dom.js";
import { createForm } from "./forms/view.js";
import { readOptionsForm, uploadFiles } from "./uploads.js";
import { haveFormsChanged, subscribeToWorkspace } from "./workspace.js";

/** Pass dropped or pasted `files` to the current view. */
function receiveFiles(files) {
  if (files.length) return $("forms").hidden ? uploadFiles(files) : createForm(files);
}

/** Name the options that would surprise if they stayed in force unseen. */
function renderActiveOptions() {
  const { form, pattern } = readOptionsForm.elements;
  const option = form.value
    ? `the form ${form.selectedOptions[0].text}`
    : pattern.value && `the pattern ${pattern.value}`;
  $("active-options").hidden = !option;
  $("active-options-text").textContent = `New files are read with ${option}`;
}

bindFileInput($("files"), uploadFiles);
$("add-files").onclick = $("choose-files").onclick = () => $("files").click();
readOptionsForm.onsubmit = (event) => {
  event.preventDefault();
  readOptionsForm.hidePopover();
};
readOptionsForm.oninput = renderActiveOptions;
$("clear-options").onclick = () => {
  readOptionsForm.elements.form.value = readOptionsForm.elements.pattern.value = "";
  renderActiveOptions();
};

addEventListener("paste", (event) => receiveFiles([...event.clipboardData.files]));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop-overlay").hidden = false;
});
addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) $("drop-overlay").hidden = true;
});
addEventListener("drop", (event) => {
  $("drop-overlay").hidden = true;
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  receiveFiles([...event.dataTransfer.files]);
});

subscribeToWorkspace((state, previousState) => {
  if (!haveFormsChanged(state, previousState)) return;
  const savedForms = state.forms.filter((form) => form.path);
  setSelectOptions(readOptionsForm.elements.form, [["", "None"], ...savedForms.map((form) => [form.id, form.name])]);
  renderActiveOptions();
});
