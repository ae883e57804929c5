// Uploading files for review.

import { uploadFile } from "./api.js";
import { $, showToast } from "./dom.js";
import { openUploadedPage } from "./review/view.js";
import { refreshWorkspace } from "./workspace.js";

export const readOptionsForm = $("read-options");

/** Upload `files` in order, and open the first that is accepted. `formId` overrides the form of the read options. */
export async function uploadFiles(files, formId) {
  location.hash = "review";
  let hasOpenedPage = false;
  for (const file of files) {
    const fields = new FormData(readOptionsForm);
    if (formId) fields.set("form", formId);
    try {
      const firstPage = await uploadFile("uploads", file, fields);
      if (!hasOpenedPage) await openUploadedPage(firstPage.id);
      hasOpenedPage = true;
    } catch (error) {
      showToast(error.message, { tone: "danger" });
    }
    await refreshWorkspace();
  }
}
