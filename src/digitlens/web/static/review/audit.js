// The audit panel: progress through a random sample of unflagged values, and the estimated error rate.
// The async functions render the panel and resolve to the samples not yet reviewed, each {page, box}.

import { getJson, requestJson } from "../api.js";
import { $, formatCount, formatPercent, pluralise } from "../dom.js";

export const isAuditOpen = () => !$("audit").hidden;

export function closeAudit() {
  $("audit").hidden = true;
}

export const startAudit = async () => renderAudit(await requestJson("POST", "audit"));

export const refreshAudit = async () => renderAudit(await getJson("audit"));

/** Resume the stored audit, or start one if there is none. */
export async function openAudit() {
  const audit = await getJson("audit");
  return audit.size ? renderAudit(audit) : startAudit();
}

function renderAudit({ size, checked, errors, unflagged, uncovered, estimate, waiting }) {
  $("audit").hidden = false;
  $("audit-count").textContent = `Audit: ${checked} of ${size} checked`;
  Object.assign($("audit-progress"), { max: size || 1, value: checked });
  $("audit-estimate").textContent = estimate
    ? `${errors} wrong: an error rate of ${formatPercent(estimate.rate)} (95% interval ${formatPercent(estimate.low)} ` +
      `to ${formatPercent(estimate.high)}). ${describeExpectedErrors(estimate, unflagged)}`
    : "These values were drawn at random from those not flagged. Accept or correct each.";
  Object.assign($("audit-uncovered"), {
    hidden: !uncovered,
    textContent: `This sample says nothing about the ${pluralise(uncovered, "value")} read after it was drawn. Draw a new one to cover them.`,
  });
  return waiting;
}

function describeExpectedErrors({ rate, high }, unflaggedCount) {
  if (!unflaggedCount) return "No unflagged value of its pages is left unchecked.";
  const [expected, upperBound] = [rate, high].map((fraction) => formatCount(Math.round(fraction * unflaggedCount)));
  const population = pluralise(unflaggedCount, "unflagged value");
  return `Expect ${expected} more among the other ${population}, and perhaps up to ${upperBound}.`;
}
