// Draws `data`, which is pageData of html.go. Whatever comes from the program is set as text, never as markup.
const kindColours = ["#4263eb", "#91a7ff", "#7048e8", "#868e96", "#12b886", "#f76707", "#e64980"];
const activityColours = ["#63e6be", "#ae3ec9", "#ffa94d", "#4263eb"];
const highlight = "#e03131"; // the budget, and this plan on the curve
const margin = { left: 72, right: 10, top: 14, bottom: 30 };
const $ = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);
const percent = (share) => `+${(100 * share).toFixed(1)}%`;

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit === 0 ? 0 : bytes < 10 ? 2 : 1)} ${units[unit]}`;
}

function element(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

// Adds to a routine the live bytes of each kind at each launch, the time at which each starts, and the peak.
function prepare(routine) {
  const { allocations, launches } = routine, count = launches.time.length;
  routine.byKind = data.kinds.map(() => new Float64Array(count + 1));
  allocations.bytes.forEach((bytes, i) => {
    routine.byKind[allocations.kind[i]][allocations.counted[i]] += bytes;
    routine.byKind[allocations.kind[i]][allocations.last[i] + 1] -= bytes;
  });
  routine.live = new Float64Array(count);
  routine.start = new Float64Array(count + 1);
  routine.peak = 0;
  for (let i = 0; i < count; i++) {
    for (const live of routine.byKind) {
      if (i > 0) live[i] += live[i - 1];
      routine.live[i] += live[i];
    }
    routine.start[i + 1] = routine.start[i] + launches.time[i];
    if (routine.live[i] > routine.live[routine.peak]) routine.peak = i;
  }
}

// What is shown: a routine, a range of its time, and the launch that the source's bytes are for.
let routine, from, to, chosen;

function launchAt(time) {
  let low = 0, high = routine.live.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (routine.start[middle] <= time) low = middle; else high = middle - 1;
  }
  return low;
}

function placeText(place) {
  const { file, line, path } = data.places[place];
  return `${data.files[file].name.split("/").pop()}:${line} ${path}`.trim();
}

function launchText(i) {
  const { activity, place } = routine.launches;
  return `launch ${i + 1} (${data.activities[activity[i]]}), ${placeText(place[i])}`;
}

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
  label(text, x, y, align, colour = themed("--faint")) {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align }).fillText(text, x, y);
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

function timeChart(id, high) {
  const chart = new Chart($(id), [from, to], [$("planned").checked ? Math.min(routine.base, high - 1) : 0, high]);
  chart.grid(size);
  for (let x = margin.left; x < chart.end; x++) {
    chart.box(activityColours[routine.launches.activity[launchAt(chart.across(x + 0.5))]], x, chart.floor + 3, 1, 8);
  }
  chart.label(`${(from / 1e6).toPrecision(3)} ms`, margin.left, chart.floor + 24, "left");
  chart.label(`${(to / 1e6).toPrecision(3)} ms, estimated`, chart.end, chart.floor + 24, "right");
  return chart;
}

function markChosen(chart) {
  const x = chart.x((routine.start[chosen] + routine.start[chosen + 1]) / 2);
  if (x < margin.left || x > chart.end) return;
  chart.box(themed("--ink"), Math.round(x), margin.top, 1, chart.floor - margin.top);
}

function drawStack() {
  const budget = data.budget <= 2 * data.arena ? data.budget : 0; // a far larger one would flatten the chart
  const chart = timeChart("stack", Math.max(data.arena, budget));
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
  if (budget) {
    chart.box(highlight, margin.left, Math.round(chart.y(budget)), chart.end - margin.left, 1);
    chart.label(`budget ${size(budget)}`, chart.end, chart.y(budget) - 3, "right", highlight);
  }
  markChosen(chart);
}

function drawMap() {
  const chart = timeChart("map", data.arena), { allocations } = routine;
  allocations.bytes.forEach((bytes, i) => {
    const left = chart.x(Math.max(routine.start[allocations.first[i]], from));
    const right = chart.x(Math.min(routine.start[allocations.last[i] + 1], to));
    if (right <= left || allocations.offset[i] < chart.low) return;
    const top = chart.y(allocations.offset[i] + bytes), height = chart.y(allocations.offset[i]) - top;
    const gap = (length) => (length > 4 ? length - 0.7 : length); // a hairline between boxes that have room for one
    const colour = allocations.replayed[i] ? activityColours[1] : kindColours[allocations.kind[i]];
    chart.box(colour, left, top, gap(right - left), gap(height));
  });
  markChosen(chart);
}

function drawCurve() {
  const points = data.tradeoff, most = Math.max(data.recompute, 0.01, ...points.map((p) => p.recompute));
  const chart = new Chart($("curve"), [0, 1.02 * data.unbudgeted], [0, most]), { pen } = chart;
  chart.grid(percent);
  for (let i = 0; i <= 4; i++) {
    const bytes = data.unbudgeted * i / 4;
    chart.label(size(bytes), chart.x(bytes), chart.floor + 16, i === 4 ? "right" : "center");
  }
  Object.assign(pen, { strokeStyle: kindColours[0], lineWidth: 2 }).beginPath();
  for (const p of points) pen.lineTo(chart.x(p.arena_bytes), chart.y(p.recompute));
  pen.stroke();
  const dot = (colour, bytes, recompute, radius) => {
    Object.assign(pen, { fillStyle: colour }).beginPath();
    pen.arc(chart.x(bytes), chart.y(recompute), radius, 0, 2 * Math.PI);
    pen.fill();
  };
  for (const p of points) dot(kindColours[0], p.arena_bytes, p.recompute, 3);
  dot(highlight, data.arena, data.recompute, 5);
  chart.label("this plan", chart.x(data.arena), chart.y(data.recompute) - 8, "right", highlight);
}

const sourceRows = data.files.map((file) => {
  element($("source"), "h3", file.name);
  return file.lines.map((text, i) => {
    const row = element($("source"), "div");
    for (const cell of ["", i + 1, text]) element(row, "span", cell);
    return row;
  });
});

function drawSource() {
  const { allocations } = routine, bytes = data.files.map((file) => new Float64Array(file.lines.length + 1));
  allocations.bytes.forEach((held, i) => {
    const { file, line } = data.places[allocations.place[i]];
    if (allocations.counted[i] <= chosen && chosen <= allocations.last[i]) bytes[file][line] += held;
  });
  const now = data.places[routine.launches.place[chosen]];
  sourceRows.forEach((rows, file) => rows.forEach((row, i) => {
    const held = bytes[file][i + 1], share = 100 * held / routine.live[chosen];
    row.firstChild.textContent = held ? size(held) : "";
    const bar = `linear-gradient(to left, #12b88666 ${share}%, transparent ${share}%)`;
    row.firstChild.style.background = held ? bar : "";
    row.classList.toggle("now", file === now.file && i + 1 === now.line);
  }));
  const peakText = chosen === routine.peak ? "the peak, " : "";
  $("moment").textContent = `${size(routine.live[chosen])} at ${peakText}${launchText(chosen)}`;
}

function draw() {
  drawStack();
  drawMap();
  drawCurve();
  drawSource();
}

function stackTip(chart, x) {
  const launch = fullestAt(chart, x);
  const kinds = data.kinds.flatMap((name, kind) => {
    const bytes = routine.byKind[kind][launch];
    return bytes ? [`${size(bytes)} ${name}`] : [];
  });
  return [`${size(routine.live[launch])} at ${launchText(launch)}`, ...kinds.reverse()].join("\n");
}

// The largest buffer that touches the pixel.
function mapTip(chart, x, y) {
  const { allocations } = routine;
  const first = launchAt(chart.across(x)), last = launchAt(chart.across(x + 1));
  const low = chart.up(y + 1), high = chart.up(y);
  let found = -1;
  allocations.bytes.forEach((bytes, i) => {
    const touches = allocations.first[i] <= last && first <= allocations.last[i] &&
      allocations.offset[i] < high && low < allocations.offset[i] + bytes;
    if (touches && (found < 0 || bytes > allocations.bytes[found])) found = i;
  });
  if (found < 0) return "";
  const { file, line } = data.places[allocations.place[found]];
  const why = allocations.fixed[found] ? ["Its place is fixed for the whole run."] : [
    `${allocations.replayed[found] ? "Recomputed" : "Made"} by ${launchText(allocations.first[found])}.`,
    `Alive because it is needed until ${launchText(allocations.last[found])}.`,
  ];
  return [
    `${data.tensors[allocations.tensor[found]]}: ` +
      `${size(allocations.bytes[found])} of ${data.kinds[allocations.kind[found]]}`,
    `${placeText(allocations.place[found])}:  ${(data.files[file].lines[line - 1] ?? "").trim()}`, ...why,
  ].join("\n");
}

function curveTip(chart, x) {
  const distance = (p) => Math.abs(chart.x(p.arena_bytes) - x);
  const nearest = data.tradeoff.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  return `${size(nearest.arena_bytes)}: ${percent(nearest.recompute)} time\n--budget ${nearest.arena_bytes}`;
}

function pointer(canvas, event) {
  const box = canvas.getBoundingClientRect();
  return [Math.min(Math.max(event.clientX - box.left, margin.left), canvas.chart.end - 1), event.clientY - box.top];
}

for (const [id, describe] of Object.entries({ stack: stackTip, map: mapTip, curve: curveTip })) {
  const canvas = $(id), tip = $("tip");
  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.onpointermove = (event) => {
    tip.textContent = describe(canvas.chart, ...pointer(canvas, event));
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
  };
}

for (const canvas of [$("stack"), $("map")]) {
  const minDrag = 5; // pixels; a shorter drag is a click
  let pressed = null;
  canvas.onpointerdown = (event) => ([pressed] = pointer(canvas, event));
  canvas.onpointerup = (event) => {
    const [x] = pointer(canvas, event), { chart } = canvas;
    if (pressed === null || Math.abs(x - pressed) < minDrag) chosen = fullestAt(chart, x);
    else [from, to] = [chart.across(Math.min(x, pressed)), chart.across(Math.max(x, pressed))];
    pressed = null;
    draw();
  };
  canvas.ondblclick = () => show(routine);
}

function show(next) {
  routine = next;
  [from, to, chosen] = [0, routine.start.at(-1), routine.peak];
  draw();
}

function legend(names, colours) {
  names.forEach((name, i) => {
    const entry = element($("legend"), "span");
    element(entry, "i").style.background = colours[i];
    entry.append(name);
  });
}

data.routines.forEach(prepare);
for (const r of data.routines) element($("block"), "option", `${r.name}: ${size(r.live[r.peak])}`);
legend(data.kinds, kindColours);
element($("legend"), "span", "The strip below each chart:").className = "hint";
legend(data.activities, activityColours);

const peak = Math.max(...data.routines.map((r) => r.live[r.peak]));
$("peak").dataset.bytes = peak;
$("peak").textContent = size(peak);
$("arena").textContent = size(data.arena);
$("unbudgeted").textContent = size(data.unbudgeted);
$("recompute").textContent = percent(data.recompute);
$("block").onchange = () => show(data.routines[$("block").selectedIndex]);
$("planned").onchange = window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;
show(data.routines[0]);
