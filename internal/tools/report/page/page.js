// What the mouse, a finger and the keyboard do, and the page's start.

function select(buffer) {
  selected = buffer;
  drawSelection();
  drawCharts();
}

// The view follows a launch that is outside it.
function choose(launch, buffer = selected) {
  chosen = Math.min(Math.max(launch, 0), routine.live.length - 1);
  if (middleOf(chosen) < from || middleOf(chosen) > to) setRange(middleOf(chosen), to - from);
  drawMoment();
  select(buffer);
}

function setRange(middle, length) {
  const end = routine.start.at(-1);
  length = Math.min(Math.max(length, 1), end);
  from = Math.min(Math.max(middle - length / 2, 0), end - length);
  to = from + length;
}

function zoom(factor) {
  const isInView = from <= middleOf(chosen) && middleOf(chosen) <= to;
  setRange(isInView ? middleOf(chosen) : (from + to) / 2, factor * (to - from));
  drawCharts();
}

// Selects the next buffer up or down the arena, among those that the chart shows at the chosen launch.
function stepBuffer(direction) {
  const { offset, bytes } = routine.allocations, live = liveAt(chosen).sort((a, b) => offset[a] - offset[b]);
  const shown = live.filter((i) => offset[i] >= $("map").chart.low), at = shown.indexOf(selected);
  if (at >= 0) select(shown[Math.min(Math.max(at + direction, 0), shown.length - 1)]);
  else if (shown.length > 0) select(shown.reduce((a, b) => (bytes[b] > bytes[a] ? b : a)));
}

const keys = {
  ArrowLeft: (step) => choose(chosen - step), ArrowRight: (step) => choose(chosen + step),
  Home: () => choose(0), End: () => choose(Infinity), ArrowUp: () => stepBuffer(1), ArrowDown: () => stepBuffer(-1),
  "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => zoom(Infinity), Escape: () => select(-1),
};

function pointer(canvas, event) {
  const box = canvas.getBoundingClientRect();
  return [Math.min(Math.max(event.clientX - box.left, margin.left), canvas.chart.end - 1), event.clientY - box.top];
}

const tips = {
  stack(chart, x) {
    const launch = fullestAt(chart, x);
    return [`${size(routine.live[launch])} at ${launchText(launch)}`, ...kindsAt(launch)].join("\n");
  },
  map(chart, x, y) {
    const found = bufferAt(chart, x, y, 1);
    return found < 0 ? "" : bufferText(found);
  },
  curve(chart, x, y) {
    const p = planAt(chart, x, y);
    return `${p.is_this ? "This plan, " : ""}${size(p.arena)}: ${percent(p.recompute)} time\n--budget ${p.flag}`;
  },
};

for (const [id, describe] of Object.entries(tips)) {
  const canvas = $(id), tip = $("tip");
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  canvas.addEventListener("pointermove", (event) => {
    const hovers = event.pointerType !== "touch" && event.buttons === 0;
    tip.textContent = hovers ? describe(canvas.chart, ...pointer(canvas, event)) : "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
  });
}

for (const canvas of [$("stack"), $("map")]) {
  const reachOf = (event) => (event.pointerType === "touch" ? 12 : 4); // pixels; a shorter drag is a click
  let pressed = null;
  const release = () => {
    pressed = dragged = null;
    drawCharts();
  };
  canvas.onpointerdown = (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    [pressed] = pointer(canvas, event);
    canvas.setPointerCapture(event.pointerId); // so that a release anywhere comes here
  };
  canvas.onpointermove = (event) => {
    if (pressed === null || !event.isPrimary) return;
    const [x] = pointer(canvas, event), ends = [Math.min(x, pressed), Math.max(x, pressed)];
    dragged = ends[1] - ends[0] < reachOf(event) ? null : ends.map((end) => canvas.chart.across(end));
    drawCharts();
  };
  canvas.onpointerup = (event) => {
    if (pressed === null || !event.isPrimary) return;
    const [x, y] = pointer(canvas, event), { chart } = canvas;
    if (dragged) setRange((dragged[0] + dragged[1]) / 2, dragged[1] - dragged[0]);
    else choose(fullestAt(chart, x), canvas === $("map") ? bufferAt(chart, x, y, reachOf(event)) : selected);
    release();
  };
  canvas.onpointercancel = release; // as when a finger scrolls the page
  canvas.ondblclick = () => zoom(Infinity);
  canvas.onkeydown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key](event.shiftKey ? 10 : 1);
  };
}

function show(next) {
  routine = next;
  [from, to] = [0, routine.start.at(-1)];
  choose(routine.peak, -1);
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
$("planned").onchange = window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = drawCharts;
$("closer").onclick = () => zoom(0.5);
$("further").onclick = () => zoom(2);
$("whole").onclick = () => zoom(Infinity);
$("to-peak").onclick = () => choose(routine.peak);
if (data.budget > 0 && data.budget < data.arena) {
  $("refusal").textContent = `The program does not fit in ${size(data.budget)}. This is the least plan that was found.`;
  $("refusal").hidden = false;
}
drawPlanTables();
show(data.routines[0]);
