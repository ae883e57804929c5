// HTTP client. An error response is thrown as an Error with the response's `detail` as its message, and its `status`.

import { createElement } from "./dom.js";

const OBJECT_URL_LIFETIME_MS = 60_000;

/**
 * Move a token from the URL fragment to local storage, so that it survives a reload and is not bookmarked.
 * Return whether the URL held one.
 */
export function storeTokenFromUrl() {
  const match = location.hash.match(/^#token=(.+)/);
  if (!match) return false;
  localStorage.setItem("token", decodeURIComponent(match[1]));
  history.replaceState(null, "", location.pathname);
  return true;
}

/** `path` is relative to /api/. `body` is sent as JSON unless it is FormData. */
export async function sendRequest(method, path, body, extraHeaders = {}) {
  const token = localStorage.getItem("token");
  const headers = { ...extraHeaders, ...(token && { Authorization: `Bearer ${token}` }) };
  const isJson = body !== undefined && !(body instanceof FormData);
  if (isJson) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(`api/${path}`, { method, headers, body: isJson ? JSON.stringify(body) : body });
  } catch (cause) {
    throw new Error("The server can't be reached. Is 'digitlens serve' still running?", { cause });
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The server returned status ${response.status}.` }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export async function requestJson(method, path, body) {
  const response = await sendRequest(method, path, body);
  return response.status === 204 ? null : response.json();
}

export const getJson = (path) => requestJson("GET", path);

export function uploadFile(path, file, fields = new FormData()) {
  fields.set("file", file);
  return requestJson("POST", path, fields);
}

export async function fetchBitmap(path) {
  const response = await sendRequest("GET", path);
  return createImageBitmap(await response.blob());
}

/** Save the response under the file name that the server gives, and return its headers. A link could not send the token. */
export async function downloadFile(path) {
  const response = await sendRequest("GET", path);
  const [, fileName] = response.headers.get("Content-Disposition").match(/"(.+)"/);
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: decodeURIComponent(fileName) }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
  return response.headers;
}
