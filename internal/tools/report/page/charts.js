// The three charts. No two meanings share a colour.
const kindColours = ["#4263eb", "#91a7ff", "#22b8cf", "#868e96", "#12b886", "#f76707", "#e64980"];
const activityColours = ["#a9e34b", "#9c36b5", "#fcc419", "#8d5524"];
const recomputedColour = activityColours[data.activities.indexOf("recomputation")];
const highlight = "#e03131"; // the budget, and this plan on the curve
const margin = { left: 64, right: 6, top: 16, bottom: 30 };
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);

// The two times between which a pointer is being dragged, or null.
let dragged = null;

// A canvas with two linear axes. x and y map values to pixels; across and up map pixels back to values.
class Chart {
  constructor(canvas, [left, right], [low, high]) {
    const width = canvas.clientWidth, height = canvas.clientHeight, ratio = devicePixelRatio;
    Object.assign(canvas, { width: width * ratio, height: height * ratio, chart: this });
    Object.assign(this, { left, right, low, high, end: width - margin.right, floor: height - margin.bottom });
    this.pen = canvas.getContext("2d");
    this.pen.scale(ratio, ratio);
    this.pen.font = "11px system-ui, sans-serif";
  }
  x(value) { return margin.left + (this.end - margin.left) * (value - this.left) / (this.right - this.left); }
  y(value) { return this.floor - (this.floor - margin.top) * (value - this.low) / (this.high - this.low); }
  across(x) { return this.left + (this.right - this.left) * (x - margin.left) / (this.end - margin.left); }
  up(y) { return this.low + (this.high - this.low) * (this.floor - y) / (this.floor - margin.top); }
  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }
  // A label is moved as far as it takes to stay on the canvas.
  label(text, x, y, align, colour = themed("--faint")) {
    const width = this.pen.measureText(text).width, start = x - width * { left: 0, center: 0.5, right: 1 }[align];
    const left = Math.max(Math.min(start, this.end + margin.right - width), 0);
    if (colour === highlight) this.box(themed("--paper"), left - 2, y - 10, width + 4, 13); // it may lie on the data
    this.pen.fillStyle = colour;
    this.pen.fillText(text, left, y);
  }
  grid(format) {
    for (let i = 0; i <= 4; i++) {
      const value = this.low + (this.high - this.low) * i / 4;
      this.box(themed("--rule"), margin.left, Math.round(this.y(value)), this.end - margin.left, 1);
      this.label(format(value), margin.left - 6, this.y(value) + 4, "right");
    }
  }
}

// The launch with the most live bytes under a column of pixels, so that no peak is lost between two columns.
function fullestAt(chart, x) {
  let fullest = launchAt(chart.across(x));
  for (let i = fullest, last = launchAt(chart.across(x + 1)); i <= last; i++) {
    if (routine.live[i] > routine.live[fullest]) fullest = i;
  }
  return fullest;
}

// A zoomed chart starts at the planned part, since nothing below that changes with time.
function timeChart(id, lowest, high) {
  const low = $("planned").checked || isZoomed() ? Math.min(routine.base, lowest, high - 1) : 0;
  const chart = new Chart($(id), [from, to], [low, high]);
  chart.grid(size);
  for (let x = margin.left; x < chart.end; x++) {
    chart.box(activityColours[routine.launches.activity[launchAt(chart.across(x + 0.5))]], x, chart.floor + 3, 1, 8);
  }
  const [first, last] = dragged ?? [from, to];
  chart.label(duration(first, last - first), margin.left, chart.floor + 24, "left");
  chart.label(duration(last, last - first), chart.end, chart.floor + 24, "right");
  return chart;
}

function markChosen(chart) {
  const x = chart.x(middleOf(chosen)), height = chart.floor - margin.top;
  if (x >= margin.left && x <= chart.end) chart.box(themed("--ink"), Math.round(x), margin.top, 1, height);
  if (!dragged) return;
  const [left, right] = dragged.map((time) => chart.x(time));
  chart.box(themed("--veil"), margin.left, margin.top, left - margin.left, height);
  chart.box(themed("--veil"), right, margin.top, chart.end - right, height);
}

function drawStack() {
  const shown = routine.live.subarray(launchAt(from), launchAt(to) + 1);
  const budget = data.budget <= 2 * data.arena ? data.budget : 0; // a far larger one would flatten the chart
  const high = isZoomed() ? shown.reduce((a, b) => Math.max(a, b)) : Math.max(data.arena, budget);
  const chart = timeChart("stack", shown.reduce((a, b) => Math.min(a, b)), high);
  for (let x = margin.left; x < chart.end; x++) {
    const launch = fullestAt(chart, x);
    let sum = 0;
    routine.byKind.forEach((live, kind) => {
      const bottom = chart.y(Math.max(sum, chart.low));
      sum += live[launch];
      const top = chart.y(Math.max(sum, chart.low));
      chart.box(kindColours[kind], x, top, 1, bottom - top);
    });
  }
  if (budget > chart.low && budget <= chart.high) {
    chart.box(highlight, margin.left, Math.round(chart.y(budget)), chart.end - margin.left, 1);
    chart.label(`budget ${size(budget)}`, chart.end, chart.y(budget) - 3, "right", highlight);
  }
  markChosen(chart);
}

function drawMap() {
  const { bytes, offset, first, last, kind, replayed } = routine.allocations;
  const shown = [...bytes.keys()].filter((i) => routine.start[first[i]] < to && from < routine.start[last[i] + 1]);
  const high = isZoomed() ? shown.reduce((top, i) => Math.max(top, offset[i] + bytes[i]), 1) : data.arena;
  const chart = timeChart("map", selected < 0 ? high : offset[selected], high);
  const boxOf = (i) => {
    const left = chart.x(Math.max(routine.start[first[i]], from)), top = chart.y(offset[i] + bytes[i]);
    return [left, top, chart.x(Math.min(routine.start[last[i] + 1], to)) - left, chart.y(offset[i]) - top];
  };
  const gap = (length) => (length > 4 ? length - 0.7 : length); // a hairline between boxes that have room for one
  for (const i of shown.filter((i) => offset[i] >= chart.low)) {
    const [left, top, width, height] = boxOf(i);
    chart.box(replayed[i] ? recomputedColour : kindColours[kind[i]], left, top, gap(width), gap(height));
  }
  if (shown.includes(selected)) {
    const [left, top, width, height] = boxOf(selected);
    Object.assign(chart.pen, { strokeStyle: themed("--ink"), lineWidth: 2 });
    chart.pen.strokeRect(left - 1, top - 1, width + 2, height + 2);
  }
  markChosen(chart);
}

// The allocation at a point, or else the largest within `reach` pixels of it, or -1.
function bufferAt(chart, x, y, reach) {
  const { bytes, offset, first, last } = routine.allocations;
  for (const slack of [0.5, reach]) {
    const [early, late] = [launchAt(chart.across(x - slack)), launchAt(chart.across(x + slack))];
    const [low, high] = [Math.max(chart.up(y + slack), chart.low), chart.up(y - slack)];
    let found = -1;
    bytes.forEach((held, i) => {
      const touches = first[i] <= late && early <= last[i] && offset[i] < high && low < offset[i] + held;
      if (touches && (found < 0 || held > bytes[found])) found = i;
    });
    if (found >= 0) return found;
  }
  return -1;
}

function drawCurve() {
  const tickPixels = 110; // room for the widest label, and a gap
  const points = data.budgets, most = Math.max(0.01, ...points.map((p) => p.recompute));
  const chart = new Chart($("curve"), [0, 1.02 * data.unbudgeted], [0, most]), { pen } = chart;
  chart.grid(percent);
  const ticks = Math.min(Math.max(Math.floor((chart.end - margin.left) / tickPixels), 1), 4);
  for (let i = 0; i <= ticks; i++) {
    const bytes = data.unbudgeted * i / ticks;
    chart.label(size(bytes), chart.x(bytes), chart.floor + 18, i === 0 ? "left" : "center");
  }
  Object.assign(pen, { strokeStyle: themed("--faint"), lineWidth: 2 }).beginPath();
  for (const p of points) pen.lineTo(chart.x(p.arena), chart.y(p.recompute));
  pen.stroke();
  for (const p of points.toSorted((a, b) => a.is_this - b.is_this)) {
    Object.assign(pen, { fillStyle: p.is_this ? highlight : themed("--faint") }).beginPath();
    pen.arc(chart.x(p.arena), chart.y(p.recompute), p.is_this ? 5 : 3, 0, 2 * Math.PI);
    pen.fill();
  }
  chart.label("this plan", chart.x(data.arena), chart.y(data.recompute) - 7, "left", highlight);
}

// The plan whose dot is nearest. This one's is drawn over the others, and so wins wherever it is.
function planAt(chart, x, y) {
  const distance = (p) => Math.hypot(chart.x(p.arena) - x, chart.y(p.recompute) - y) - (p.is_this ? 5 : 0);
  return data.budgets.reduce((a, b) => (distance(b) < distance(a) ? b : a));
}

function drawCharts() {
  drawStack();
  drawMap();
  drawCurve();
}
