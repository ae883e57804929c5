// The Export dialogue, and publishing corrections to a run's results file.

import { downloadFile, requestJson } from "./api.js";
import { $, pluralise, setSelectOptions, showToast } from "./dom.js";
import { currentPage } from "./review/session.js";
import { saveAllEdits } from "./review/view.js";
import { refreshWorkspace, subscribeToWorkspace } from "./workspace.js";

/** Return the spreadsheet layouts as [query, label] pairs, starting with the default for the current page. */
function getLayoutOptions() {
  const numbersLayout = ["layout=numbers", "A row for each number"];
  const tableLayouts = [
    ["layout=grid&loose=true", "The tables, then any other numbers"],
    ["layout=grid", "Only the tables"],
    ["layout=cells&loose=true", "A row for each cell"],
  ];
  if (currentPage.hasForm) return [["layout=form", "This form's pages, a column for each field"], numbersLayout];
  const hasTables = currentPage.items.some((item) => item.cell);
  return hasTables ? [...tableLayouts, numbersLayout] : [numbersLayout, ...tableLayouts];
}

function reportOmissions({ numbers, other_pages: otherPages, failed_pages: failedPages }) {
  const omissions = [
    numbers && `${pluralise(numbers, "number")} outside the ${currentPage.hasForm ? "form's fields" : "tables"}`,
    otherPages && `${pluralise(otherPages, "page")} without this form`,
    failedPages && `${pluralise(failedPages, "page")} that could not be read`,
  ].filter(Boolean);
  if (omissions.length)
    showToast(`The export leaves out ${new Intl.ListFormat("en-GB").format(omissions)}.`, { tone: "warning" });
}

$("export").onbeforetoggle = ({ target, newState }) => {
  if (newState !== "open") return;
  saveAllEdits();
  target.elements.layout.replaceChildren(); // Discards the previous selection.
  setSelectOptions(target.elements.layout, getLayoutOptions());
};

$("export").onsubmit = async (event) => {
  event.preventDefault();
  const { scope, layout } = event.target.elements;
  event.target.hidePopover();
  await saveAllEdits();
  const query = new URLSearchParams({
    format: event.submitter.value,
    page: currentPage.id,
    alone: scope.value === "page",
  });
  const headers = await downloadFile(`export?${query}&${layout.value}`);
  reportOmissions(JSON.parse(headers.get("Digitlens-Omitted")));
};

$("publish").onclick = async () => {
  $("export").hidePopover();
  await saveAllEdits();
  const { path } = await requestJson("POST", "workspace/results");
  showToast(`The corrections are in ${path}`);
  await refreshWorkspace();
};

subscribeToWorkspace(({ has_run: hasRun, unpublished, totals }) => {
  $("run-results").hidden = !hasRun;
  $("publish").hidden = !unpublished;
  const state = unpublished
    ? "The run's results file gets your latest corrections when the server stops."
    : "The run's results file has your corrections to its pages.";
  const uploads = ` It leaves out the ${pluralise(totals.uploaded, "page")} that you added here; an export has them all.`;
  $("run-state").textContent = totals.uploaded ? state + uploads : state;
});
