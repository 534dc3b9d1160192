// How figures and codes are put into words.

const ABSENT = "–";
const REFERENCES = {
  trusted: ["Trusted sample", "your trusted sample"],
  pooled: ["Pooled rows", "all vendors’ rows together"],
  uniform: ["Average vendor", "the average vendor"],
  leave_one_out: ["The others", "the other vendors"],
  median: ["Median vendor", "the median vendor"],
  core: ["Common core", "the data that every vendor supplies"],
};
const ALERT_TITLES = {
  misreport: "Misreport",
  ic_at_risk: "Lying could pay",
  dominance: "Dominance",
  copying: "Copying",
  repeating: "Repeating",
  references_disagree: "References disagree",
  market_shift: "Market shift",
  silent: "Silent",
};
const SYMBOLS = { kappa: "κ", gamma: "γ", xi: "ξ", omega: "ω" };

const spaced = (code) => String(code).replaceAll("_", " ");
const signed = (text) => text.replace(/^-(?=[0.]*$)/, "").replace(/^-/, "−");
const count = (figure) => figure.toLocaleString("en", { maximumFractionDigits: 6 });
const plural = (figure, noun) => `${count(figure)} ${noun}${figure === 1 ? "" : "s"}`;
const brief = (figure) => figure.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
const percent = (share) => `${+(share * 100).toFixed(2)}%`;
const tickText = (figure) => signed(count(figure));
const day = (time) => new Date(time).toISOString().slice(0, 10);
const moment = (time) => `${day(time)} ${new Date(time).toISOString().slice(11, 19)} UTC`;

function shorten(name, length) {
  const characters = [...name];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : name;
}

function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** A formatter with 3 decimals, or 4 when the leaders are so near the reference that 3 would blur them. */
function figureFormat(valuation) {
  const near = valuation.vendors.slice(0, 3).every((entry) => Math.abs(entry.estimate) < 0.02);
  return (figure) => (figure == null ? ABSENT : signed(figure.toFixed(near ? 4 : 3)));
}

function measuredAgainst({ reference, trusted_rows }) {
  if (reference === "trusted") return `Measured against your trusted sample of ${plural(trusted_rows, "row")}.`;
  const meaning = reference === "core"
    ? "This finds the cleanest vendor, provided that bad data is added rather than good data withheld."
    : "This shows who is typical, not who is right.";
  return `Measured against ${REFERENCES[reference][1]}. ${meaning}`;
}

function pairState(pair) {
  return pair.decided ? "decided" : pair.equivalent ? "equivalent" : "open";
}

function pairOutlook(pair) {
  if (pair.decided) return "Decided";
  if (pair.equivalent) return "Equivalent, within the tolerance";
  if (pair.limited_by === "frequencies") return "Needs more frequencies, not rows";
  if (pair.limited_by === "trusted_rows") return "Needs a larger trusted sample";
  if (pair.rows_needed) return `About ${plural(+pair.rows_needed.toPrecision(2), "more row")}`;
  return pair.limited_by === "tie" ? "Too close to call" : "Open";
}

function watchText({ state, panes, panes_needed }) {
  return state === "watched" ? "Watched" : `Warming up, ${panes} of ${panes_needed} panes`;
}

function period({ first_time, last_time }) {
  return first_time && last_time ? `${day(first_time)} to ${day(last_time)}` : null;
}

/** Any JSON value in an alert's evidence, as a phrase. */
function evidenceText(value) {
  if (value == null) return null;
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return tickText(Number.isInteger(value) ? value : +value.toPrecision(3));
  if (typeof value === "string") return /^\d{4}-\d\d-\d\dT/.test(value) && Date.parse(value) ? moment(value) : value;
  if (Array.isArray(value)) return value.map(evidenceText).join(", ") || null;
  if (value.column && value.direction) return `${value.column} ${spaced(value.direction)}`;
  return Object.entries(value).map(([key, inner]) => `${key}: ${evidenceText(inner) ?? ABSENT}`).join(", ");
}
