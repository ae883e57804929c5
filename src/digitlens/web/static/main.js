// Entry point: loads the workspace and routes between the views by URL fragment.

import { requestJson, storeTokenFromUrl } from "./api.js";
import { $, formatCount, getFileName, showToast } from "./dom.js";
import * as drawView from "./draw.js";
import "./export.js";
import "./files.js";
import * as formsView from "./forms/view.js";
import * as reviewView from "./review/view.js";
import "./teach.js";
import { refreshWorkspace, subscribeToWorkspace } from "./workspace.js";

// A view may export `activate()` and `deactivate()`, which are called each time it is shown and hidden.
const VIEWS = { review: reviewView, draw: drawView, teach: {}, forms: formsView };

// Event handlers leave their errors uncaught, to be reported here.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showToast(event.reason.message, { tone: "danger" });
});

// The second click of a double click would act on whatever the first one brought up.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not(.repeatable)")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

function showCurrentView() {
  const currentName = Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "review";
  for (const name of Object.keys(VIEWS)) {
    if (!$(name).hidden && name !== currentName) VIEWS[name].deactivate?.();
    $(name).hidden = name !== currentName;
    document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === currentName ? "page" : null;
  }
  $("remaining").hidden = currentName !== "review";
  return VIEWS[currentName].activate?.();
}

subscribeToWorkspace(({ totals, model, directory }) => {
  Object.assign($("doubtful-count"), { hidden: !totals.doubtful, textContent: formatCount(totals.doubtful) });
  Object.assign($("model"), {
    textContent: model ? `Model: ${getFileName(model)}` : "Bundled reader",
    title: `Work directory: ${directory}`,
  });
});

async function startApp() {
  storeTokenFromUrl();
  addEventListener("hashchange", () => (storeTokenFromUrl() ? location.reload() : showCurrentView()));
  await requestJson("POST", "workspace/refresh");
  await refreshWorkspace();
  await showCurrentView();
}

startApp();
