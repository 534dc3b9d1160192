// The pictures with two axes: values over time, the map, and value against price.

const LABEL_LENGTH = 18;
const MARK_PIXELS = 10;
const MIN_CHART_PIXELS = 200;
// Roughly the width of one character of a label, which is all that keeping labels apart needs.
const CHARACTER_PIXELS = 6.8;

/** A chart drawn at the width that its box had after the last layout. */
function chart(name, view, height, attributes, draw) {
  const width = Math.max(view.widths[name] ?? 0, MIN_CHART_PIXELS);
  return h("div.chart", { "data-chart": name }, svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", ...attributes }, draw(width)));
}

function valueAxis(range, y, [left, right]) {
  return ticks(range, 6).map((tick) => [
    svg("line", { class: tick ? "grid" : "zero", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
    svg("text.end", { x: left - 8, y: y(tick) + 4 }, tickText(tick)),
  ]);
}

function faded(vendor, { ui }) {
  return ui.selected != null && ui.selected !== vendor ? " faded" : "";
}

/** Time runs along the axis when every point has one, and rows received otherwise. */
function historyAxis(history) {
  const times = history.map((point) => Date.parse(point.time));
  const span = times.at(-1) - times[0];
  if (!(span > 0 && times.every((time, index) => time >= (times[index - 1] ?? time)))) {
    const places = history.map((point) => point.rows);
    return { places, marks: (wanted) => ticks(extent(places), wanted), tick: (rows) => `${brief(rows)} rows`, full: (rows) => `${count(rows)} rows` };
  }
  const [from, to] = span > 5 * 864e5 ? [0, 10] : span > 864e5 ? [5, 16] : span > 6e5 ? [11, 16] : [11, 19];
  return {
    places: times,
    marks: (wanted) => Array.from({ length: wanted }, (_, index) => times[0] + (span * (index + 0.5)) / wanted),
    tick: (time) => moment(time).slice(from, to),
    full: moment,
  };
}

function historyCard(view) {
  const { history, charted, ui, figure } = view;
  if (history.length < 2) return null;
  const axis = historyAxis(history);
  const reading = (point, vendor) => (Object.hasOwn(point.vendors, vendor) ? point.vendors[vendor] : null);
  const cursor = ui.cursor == null ? history.length - 1 : Math.min(ui.cursor, history.length - 1);
  // Early bands are very wide, so they are cut off rather than allowed to flatten the lines.
  const lowest = Math.min(-1e-4, ...charted.flatMap((vendor) => [
    reading(history.at(-1), vendor)?.[1] ?? 0, ...history.map((point) => reading(point, vendor)?.[0] ?? 0)]));
  const [height, range] = [view.narrow ? 240 : 300, [lowest * 1.08, 0]];
  const draw = (width) => {
    const sides = [48, width - 10];
    const [x, y] = [scale(extent(axis.places), sides), scale(range, [height - 26, 8])];
    ui.stops = axis.places.map(x);
    const series = charted.map((vendor) => {
      const points = history.flatMap((point, index) => {
        const figures = reading(point, vendor);
        const caught = point.accused.includes(vendor) && !history[index - 1]?.accused.includes(vendor);
        return figures ? [{ x: ui.stops[index], y: figures.map((f) => (f == null ? f : y(Math.max(f, range[0])))), caught, index }] : [];
      });
      return svg("g", { class: view.colour(vendor) + faded(vendor, view) }, historyLine(points, cursor));
    });
    return [
      valueAxis(range, y, sides),
      axis.marks(Math.max(2, Math.floor(width / 160))).filter((mark) => x(mark) < width - 30)
        .map((mark) => svg("text.middle", { x: x(mark), y: height - 6 }, axis.tick(mark))),
      series,
      ui.cursor != null && svg("line.zero", { x1: ui.stops[cursor], x2: ui.stops[cursor], y1: 8, y2: height - 26 }),
    ];
  };
  const subset = view.valuation.vendors.length > charted.length ? " The leaders are drawn, and any vendor you choose." : "";
  return card("history", "Values over time", `Bands are the intervals. A ring marks where an alert fired.${subset}`,
    chart("history", view, height, { tabindex: 0, "aria-label": "Estimates over time. The arrow keys move through them." }, draw),
    h("div.legend",
      charted.map((vendor) => h("button.name", { class: view.colour(vendor), "data-vendor": vendor, "data-key": `legend ${vendor}`, "aria-pressed": String(vendor === ui.selected) },
        h("i.swatch"), h("bdi", shorten(vendor, LABEL_LENGTH)), h("span.muted", figure(reading(history[cursor], vendor)?.[0])))),
      h("span.muted.when", `at ${axis.full(axis.places[cursor])}`)));
}

function historyLine(points, cursor) {
  const path = (some, part) => some.map((point) => `${point.x},${point.y[part]}`).join(" ");
  const banded = points.filter((point) => point.y[1] != null);
  return [
    svg("polygon.band", { points: `${path(banded, 2)} ${path(banded.toReversed(), 1)}` }),
    svg("polyline.line", { points: path(points, 0) }),
    points.filter((point) => point.caught).map((point) => svg("circle.caught", { cx: point.x, cy: point.y[0], r: 7 })),
    points.filter((point) => point.index === cursor).map((point) => svg("circle.dot", { cx: point.x, cy: point.y[0], r: 4.5 })),
  ];
}

/** Put each label beside its point, earlier ones first; one that has no free place is left out. */
function labels(points, width, height) {
  const taken = points.map(({ x, y }) => ({ left: x - 6, right: x + 6, top: y - 6, bottom: y + 6 }));
  const free = (box) => box.left >= 0 && box.right <= width && box.top >= 0 && box.bottom <= height
    && taken.every((other) => box.right < other.left || box.left > other.right || box.bottom < other.top || box.top > other.bottom);
  return points.map(({ x, y, name, tone }) => {
    const text = shorten(name, LABEL_LENGTH);
    const length = text.length * CHARACTER_PIXELS;
    const box = [0, -16, 16]
      .flatMap((rise) => [[10, rise], [-10 - length, rise], [-length / 2, rise]])
      .map(([dx, dy]) => ({ left: x + dx, right: x + dx + length, top: y + dy - 7, bottom: y + dy + 7 }))
      .find(free);
    if (!box) return null;
    taken.push(box);
    return svg("text.label.middle", { class: tone, x: box.left + length / 2, y: box.bottom - 3 }, text);
  });
}

/** Dots for vendors, with the charted ones on top, and the points that should be labelled. */
function vendorDots(entries, view, place) {
  const points = entries.map((entry) => ({ ...place(entry), name: entry.vendor, tone: faded(entry.vendor, view) }));
  const named = points.filter(({ name }) => entries.length <= FOLDED_ROWS || view.charted.includes(name));
  const dot = (point) => svg("circle.dot",
    { class: view.colour(point.name) + point.tone, cx: point.x, cy: point.y, r: named.includes(point) ? 6.5 : 3.5, "data-vendor": point.name },
    svg("title", point.name));
  return [[...points.filter((point) => !named.includes(point)), ...named].map(dot), named];
}

function mapCard(view) {
  const { valuation } = view;
  const placed = valuation.vendors.filter((entry) => entry.position);
  if (!placed.length) return null;
  const references = Object.entries(valuation.reference_positions)
    .toSorted(([a], [b]) => (b === valuation.reference) - (a === valuation.reference));
  const positions = [...placed.map((entry) => entry.position), ...references.map(([, position]) => position)];
  const [xs, ys] = [0, 1].map((part) => extent(positions.map((position) => position[part])));
  const height = 300;
  const draw = (width) => {
    const zoom = Math.min((width - 110) / (xs[1] - xs[0] || 1e-9), (height - 70) / (ys[1] - ys[0] || 1e-9));
    const place = ([x, y]) => ({ x: width / 2 + (x - (xs[0] + xs[1]) / 2) * zoom, y: height / 2 - (y - (ys[0] + ys[1]) / 2) * zoom });
    const marks = references
      .map(([name, position]) => ({ ...place(position), name: REFERENCES[name][0], tone: name === valuation.reference ? "strong" : "minor" }))
      .filter((mark, index, all) => all.slice(0, index).every(({ x, y }) => Math.hypot(mark.x - x, mark.y - y) > MARK_PIXELS));
    const [dots, named] = vendorDots(placed, view, (entry) => place(entry.position));
    const texts = labels([...marks.slice(0, 1), ...named, ...marks.slice(1)], width, height - 18);
    // A lesser reference with no room for its name would only puzzle.
    const legible = marks.filter((_, index) => index === 0 || texts[named.length + index]);
    const step = ticks([0, width / zoom], 9)[1];
    const centre = marks[0] ?? { x: width / 2, y: height / 2 };
    return [
      Array.from({ length: 10 }, (_, ring) => svg("circle.grid", { cx: centre.x, cy: centre.y, r: (ring + 1) * step * zoom })),
      legible.toReversed().map(({ x, y, name, tone }) => svg("path.reference", { class: tone, d: `M${x},${y - 7}l7,7l-7,7l-7,-7z` }, svg("title", name))),
      dots,
      texts,
      svg("text.label.minor", { x: 2, y: height - 4 }, `Rings are ${tickText(step)} apart`),
    ];
  };
  return card("map", "Who resembles whom", "Dots are vendors and diamonds are references. Distances are approximate.",
    chart("map", view, height, { "aria-label": "Map of vendors and references by distance" }, draw));
}

function priceCard(view) {
  const priced = view.valuation.vendors.filter((entry) => entry.price != null && entry.estimate != null);
  if (priced.length < 2) return null;
  const [cheapest, dearest] = extent(priced.map((entry) => entry.price));
  const pad = (dearest - cheapest || 1) * 0.1;
  const [prices, range] = [[cheapest - pad, dearest + pad], [Math.min(-1e-4, ...priced.map((entry) => entry.estimate)) * 1.12, 0]];
  const height = 240;
  const draw = (width) => {
    const sides = [48, width - 10];
    const [x, y] = [scale(prices, sides), scale(range, [height - 26, 8])];
    const place = (entry) => ({ x: x(entry.price), y: y(entry.estimate) });
    const frontier = priced.filter((entry) => !entry.beaten_on_price_by).map(place).toSorted((a, b) => a.x - b.x || b.y - a.y);
    const [dots, named] = vendorDots(priced, view, place);
    return [
      valueAxis(range, y, sides),
      ticks([Math.max(0, prices[0]), prices[1]], 5).map((tick) => svg("text.middle", { x: x(tick), y: height - 6 }, brief(tick))),
      svg("polyline.frontier", { points: frontier.map((point) => `${point.x},${point.y}`).join(" ") }),
      dots,
      labels(named, width, height - 22),
    ];
  };
  return card("price", "Value against price", "For each vendor off the dashed line, another ranks higher and costs no more.",
    chart("price", view, height, { "aria-label": "Each vendor’s estimate against its price" }, draw));
}
