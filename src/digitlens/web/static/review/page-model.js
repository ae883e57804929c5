// The data of the page under review. Its requests share one queue, so actions are saved in the order they were made.

import { fetchBitmap, getJson, requestJson } from "../api.js";
import { areBoxesEqual, findNearestBox } from "../geometry.js";
import { PageImage } from "../page-image.js";
import { classifyDecision } from "./items.js";
import { Layout } from "./layout.js";

let requestQueue = Promise.resolve();
let pendingRequestCount = 0;

addEventListener("beforeunload", (event) => pendingRequestCount && event.preventDefault());

/** Return a promise that resolves once every queued request has settled. */
export const waitUntilSaved = () => requestQueue;

export class PageModel {
  image = null;
  layout = null;
  #detail; // the latest response for this page
  #bitmap;
  #imageError;

  constructor(detail, bitmap, imageError = null) {
    this.#bitmap = bitmap;
    this.#imageError = imageError;
    this.#setDetail(detail);
  }

  static async load(pageId) {
    await requestQueue;
    let imageError;
    const [detail, bitmap] = await Promise.all([
      getJson(`pages/${pageId}`),
      fetchBitmap(`pages/${pageId}/image`).catch((error) => void (imageError = error.message)),
    ]);
    return new PageModel(detail, bitmap, imageError);
  }

  get summary() {
    return this.#detail.summary;
  }

  get id() {
    return this.summary.id;
  }

  /** False while the page awaits its first reading, or if reading failed. */
  get isRead() {
    return Boolean(this.#detail.items);
  }

  get items() {
    return this.#detail.items ?? [];
  }

  get fileNameFields() {
    return this.#detail.file_name_fields ?? {};
  }

  get hasForm() {
    return Boolean(this.#detail.has_form);
  }

  get canUndo() {
    return Boolean(this.#detail.can_undo);
  }

  get canRedo() {
    return Boolean(this.#detail.can_redo);
  }

  /** The message to show instead of the image, or null. */
  get statusMessage() {
    return this.summary.error ?? (this.isRead ? this.#imageError : "Reading…");
  }

  /** Return the item with `box` or, since boxes change when a page is read again, the one at its centre. */
  findItem(box) {
    const { items } = this;
    return items.find((item) => areBoxesEqual(item.box, box)) ?? findNearestBox(items, box);
  }

  /** Save [item, text] pairs as one action. The items are updated optimistically, and restored if the request fails. */
  saveDecisions(decisions) {
    const previousStates = decisions.map(([{ text, state }]) => ({ text, state }));
    for (const [item, text] of decisions) Object.assign(item, { text, state: classifyDecision(item.reading, text) });
    const body = decisions.map(([{ box }, text]) => ({ box, text }));
    return this.#enqueueRequest("POST", "/decisions/batch", body).catch((cause) => {
      decisions.forEach(([item], index) => Object.assign(item, previousStates[index]));
      const subject = body.length > 1 ? `${body.length} values were` : `"${body[0].text}" was`;
      throw new Error(`${subject} not saved. ${cause.message}`, { cause });
    });
  }

  repairGrid(operation) {
    return this.#enqueueRequest("POST", "/grid", operation);
  }

  undoAction() {
    return this.#enqueueRequest("DELETE", "/decisions/last");
  }

  redoAction() {
    return this.#enqueueRequest("POST", "/decisions/redo");
  }

  reload() {
    return this.#enqueueRequest("GET", "");
  }

  /** Release the bitmap's memory. */
  dispose() {
    this.#bitmap?.close();
  }

  /** Resolve to the response. */
  #enqueueRequest(method, path, body) {
    pendingRequestCount++;
    const request = requestQueue
      .then(() => requestJson(method, `pages/${this.id}${path}`, body))
      .finally(() => pendingRequestCount--)
      .then((detail) => {
        // While later requests are pending, this response is stale and would revert their optimistic updates.
        if (!pendingRequestCount) this.#setDetail(detail);
        return detail;
      });
    requestQueue = request.catch(() => {});
    return request;
  }

  #setDetail(detail) {
    this.#detail = detail;
    const grids = detail.grids ?? [];
    if (!this.layout?.matches(this.items, grids)) this.layout = new Layout(this.items, grids);
    if (this.#bitmap && this.isRead)
      this.image = new PageImage(this.#bitmap, detail.width, detail.height, detail.rotation);
  }
}
