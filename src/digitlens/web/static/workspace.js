// The workspace state that all views share. It is polled only while pages are being read or a model is training.

import { getJson } from "./api.js";

const POLL_INTERVAL_MS = 400;
const listeners = [];
let pollTimer;
let latestRequestId = 0;

export let workspace = null;

/** Call `listener(state, previousState)` after each refresh. `previousState` is null the first time. */
export function subscribeToWorkspace(listener) {
  listeners.push(listener);
}

export async function refreshWorkspace() {
  clearTimeout(pollTimer);
  const requestId = ++latestRequestId;
  try {
    const state = await getJson("workspace");
    if (requestId !== latestRequestId) return;
    const previousState = workspace;
    workspace = state;
    for (const listener of listeners) listener(state, previousState);
  } finally {
    if (requestId === latestRequestId && (workspace?.totals.pending || workspace?.teaching.running))
      pollTimer = setTimeout(refreshWorkspace, POLL_INTERVAL_MS);
  }
}

export const haveFormsChanged = (state, previousState) =>
  JSON.stringify(state.forms) !== JSON.stringify(previousState?.forms);
