// The Teach view: starts a fine-tuning job and shows its progress and result.

import { downloadFile, requestJson } from "./api.js";
import { $, createElement, createMeterRow, formatCount, getFileName, pluralise, setSelectOptions } from "./dom.js";
import { waitUntilSaved } from "./review/page-model.js";
import { refreshWorkspace, subscribeToWorkspace } from "./workspace.js";

$("teach-start").onclick = async () => {
  await waitUntilSaved();
  await requestJson("POST", `teaching?seconds=${$("teach-seconds").value}`);
  await refreshWorkspace();
};
$("teach-stop").onclick = () => requestJson("DELETE", "teaching").then(refreshWorkspace);
$("labelled").onclick = () => downloadFile("labelled");

$("model-chooser").onchange = ({ target }) =>
  requestJson("PUT", "workspace/model", { name: target.value || null }).finally(refreshWorkspace);

subscribeToWorkspace(({ model, base_model: baseModel, taught_models: taughtModels, teaching }) => {
  const chooser = $("model-chooser");
  const options = [
    ["", baseModel ? getFileName(baseModel) : "The bundled reader"],
    ...taughtModels.map((name) => [name, name]),
  ];
  if (chooser.length !== options.length) setSelectOptions(chooser, options);
  Object.assign(chooser, { value: model === baseModel ? "" : getFileName(model), disabled: teaching.running });
  $("model-card").hidden = !taughtModels.length;
});

subscribeToWorkspace(({ totals, model, teaching: { running, stage, progress, error, outcome } }) => {
  $("teach-samples").textContent = formatCount(totals.reviewed);
  $("teach-start").disabled = $("teach-seconds").disabled = running || !totals.reviewed;
  $("labelled").disabled = !totals.reviewed;
  $("teach-stop").hidden = $("teach-running").hidden = !running;
  $("teach-stage").textContent = stage;
  $("teach-progress").value = progress;
  Object.assign($("teach-error"), { hidden: !error, textContent: error });
  $("teach-result").hidden = !outcome;
  if (outcome) renderJobResult(outcome, getFileName(model ?? "") === getFileName(outcome.model), totals.pending);
});

function renderJobResult(result, isInUse, pendingPageCount) {
  const { taught: trainingCount, held_back: validationCount, before, after, adopted, model, notes } = result;
  $("teach-validation").textContent =
    `Trained on ${pluralise(trainingCount, "sample")}. Accuracy on ${pluralise(validationCount, "validation sample")}:`;
  const meters = [
    ...createMeterRow("Before", before, "neutral"),
    ...createMeterRow("After", after, adopted ? "success" : after < before ? "danger" : "neutral"),
  ];
  $("teach-scores").replaceChildren(...(validationCount ? meters : []));
  $("teach-adoption").textContent = describeAdoption(result, isInUse, pendingPageCount);
  $("teach-notes").replaceChildren(...notes.map((note) => createElement("li", {}, note)));
  $("teach-notes").hidden = !notes.length;
  $("teach-model").textContent = model;
}

function describeAdoption({ adopted, held_back: validationCount, before, after }, isInUse, pendingPageCount) {
  if (!isInUse && adopted) return "Another model has been chosen since. This one is saved as:";
  if (!isInUse) {
    const cause = validationCount && after < before ? "Teaching made it worse" : "These samples show no clear gain";
    return `${cause}, so the reader is unchanged. Review more values and try again, or choose the model below. It is saved as:`;
  }
  return pendingPageCount
    ? `The taught reader is in use, and has ${pluralise(pendingPageCount, "page")} left to read again. It is saved as:`
    : "Your pages have been read again. For other files, give this model to digitlens read --model:";
}
