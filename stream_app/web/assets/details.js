// Alerts with their evidence, and all that is known about one vendor.

const FOLDED_ALERTS = 6;

function alertTone({ state, severity }) {
  return state === "resolved" ? "good" : { info: "", warning: "warn", critical: "bad" }[severity];
}

/** One entry an alert: those that fire, then those that have resolved, newest first. */
function episodes({ alerts, valuation }) {
  const starts = new Map(alerts.filter((alert) => alert.state === "firing").map((alert) => [alert.id, alert]));
  const firing = new Set(valuation.firing.map((alert) => alert.id));
  const ended = alerts.filter((alert) => alert.state === "resolved" && !firing.has(alert.id)).toReversed();
  return [
    ...valuation.firing,
    ...ended.map((alert) => ({ ...(starts.get(alert.id) ?? { ...alert, time: null }), state: "resolved", ended: alert.time })),
  ];
}

function alertsCard(view) {
  const all = episodes(view);
  const watches = view.valuation.vendors.map((entry) => entry.watch).filter(Boolean);
  if (!all.length && !watches.length) return null;
  const warming = watches.filter((watch) => watch.state !== "watched").length;
  const caption = warming
    ? `${count(warming)} of ${plural(watches.length, "vendor")} still warming up: a misreport there would not be noticed yet.`
    : watches.length > 0 && "Every vendor is watched for misreports.";
  const unfolded = view.ui.allAlerts || !view.live;
  return card("alerts", "Alerts", caption,
    all.length ? h("ol.alerts", all.slice(0, unfolded ? undefined : FOLDED_ALERTS).map(alertItem)) : h("p.empty", "None so far."),
    view.live && all.length > FOLDED_ALERTS
      && h("button.more", { "data-action": "allAlerts" }, unfolded ? "Show fewer" : `Show all ${count(all.length)}`));
}

function alertItem(alert) {
  const times = [alert.time && `fired ${moment(alert.time)}`, alert.ended && `resolved ${moment(alert.ended)}`];
  return h("li", { class: alertTone(alert) },
    h("p", h("span.badge", { class: alertTone(alert) }, alert.state === "firing" ? "Firing" : "Resolved"),
      h("b", ALERT_TITLES[alert.kind], alert.vendor != null && [" · ", h("bdi", alert.vendor)]),
      h("span.muted", times.filter(Boolean).join(", "))),
    h("p", alert.summary),
    facts(Object.entries(alert.evidence).map(([key, value]) =>
      [Object.hasOwn(SYMBOLS, key) ? SYMBOLS[key] : spaced(key), evidenceText(value)])));
}

function vendorDetails(entry, view) {
  const { figure } = view;
  const known = (value) => (value == null ? null : figure(value));
  const between = (bounds) => bounds && `${figure(bounds.low)} to ${figure(bounds.high)}`;
  const next = view.nextPair(entry.vendor);
  return h("div.details", { class: view.colour(entry.vendor) },
    h("div", h("h3", "How it differs"), differences(entry)),
    h("div", h("h3", "What it sent"),
      facts([
        ["Rows", count(entry.rows)],
        ["Not repeats", entry.fresh_rows != null && entry.fresh_rows < entry.rows && count(entry.fresh_rows)],
        ["Period", period(entry)],
        ["Columns never sent", entry.missing_columns.join(", ") || null],
        ["Unknown columns", Object.keys(entry.unknown_columns).join(", ") || null],
        ["Price", entry.price != null && count(entry.price)],
        ["Higher rank, no dearer", entry.beaten_on_price_by],
        ["Watched against", entry.watch && spaced(entry.watch.against)],
        ["Rejected", !entry.rejections.length && "nothing"],
      ]),
      h("ul.rejections", entry.rejections.map(({ reason, count: times, example }) =>
        h("li", h("b", `${count(times)} rejected: ${spaced(reason)}`), h("small", example))))),
    h("div", h("h3", "Value by reference"),
      facts([
        ...Object.entries(entry.values).map(([reference, value]) => [REFERENCES[reference][0], known(value)]),
      ])),
    h("div", h("h3", "Its standing"),
      facts([
        ["Interval", entry.low != null && between(entry)],
        ["Ideal for its size", known(entry.ideal)],
        ...OPTIONAL_COLUMNS.map(([field, name]) => [name, field !== "price" && known(entry[field])]),
        ["Gap to the next", known(next?.gap)],
        ["Margin", known(next?.margin)],
        ["The paper’s margin", known(next?.paper_margin)],
        ["True value", between(entry.true_value)],
        ["Most a lie gains, γ", known(entry.gamma)],
        ["Move from baseline, κ", known(entry.kappa)],
        ["Break-even ξ", known(entry.break_even_xi)],
      ])));
}

function differences({ explanation, differences: columns }) {
  const largest = Math.max(1, ...columns.map((column) => Math.abs(column.size)));
  return [
    (explanation || !columns.length) && h("p", explanation ?? "No column stands out."),
    h("ul.bars", columns.map(({ column, direction, size }) =>
      h("li", h("span", h("bdi", column), " ", h("span.muted", spaced(direction))), shareBar(Math.abs(size) / largest),
        h("span.figure", { title: "In standard deviations of the column" }, `${Math.abs(size).toFixed(2)} σ`)))),
  ];
}

/** A report may be printed, so it lays open what the live page keeps behind a click. */
function vendorsCard(view) {
  const { vendors } = view.valuation;
  return card("vendors", "Vendor by vendor", vendors.length > FOLDED_ROWS && `The first ${FOLDED_ROWS}. Choose any other in the leaderboard.`,
    vendors.slice(0, FOLDED_ROWS).map((entry) => h("article", { class: view.colour(entry.vendor) },
      h("h3.title", h("i.swatch"), h("bdi", entry.vendor)), vendorDetails(entry, view))));
}
