// What the page knows: `data`, which is pageData of html.go, and the part of it that is shown.
// Whatever comes from the program is set as text, never as markup.
const $ = (id) => document.getElementById(id);
const percent = (share) => `+${(100 * share).toFixed(1)}%`;

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit === 0 ? 0 : bytes < 10 ? 2 : 1)} ${units[unit]}`;
}

// A time in nanoseconds, with the digits that tell it from another one that is `apart` from it.
function duration(time, apart) {
  const [unit, name] = time >= 1e9 ? [1e9, "s"] : time >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const decimals = Math.min(Math.max(Math.ceil(Math.log10(100 * unit / apart)), 0), 6);
  return time === 0 ? "0" : `${(time / unit).toFixed(decimals)} ${name}`;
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

// What is shown: a routine, a range of its time, the chosen launch, and the selected allocation or -1.
let routine, from, to, chosen, selected;

const isZoomed = () => from > 0 || to < routine.start.at(-1);
const middleOf = (launch) => (routine.start[launch] + routine.start[launch + 1]) / 2;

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

function sourceOf(place) {
  const { file, line } = data.places[place];
  return (data.files[file].lines[line - 1] ?? "").trim();
}

// The allocations whose bytes count at a launch.
function liveAt(launch) {
  const { counted, last } = routine.allocations;
  return [...last.keys()].filter((i) => counted[i] <= launch && launch <= last[i]);
}

// What each line of the source holds at the chosen launch, largest first.
function linesNow() {
  const { bytes, place } = routine.allocations, lines = new Map();
  for (const i of liveAt(chosen)) {
    const { file, line } = data.places[place[i]], key = `${file}:${line}`;
    if (!lines.has(key)) lines.set(key, { file, line, bytes: 0, largest: i });
    const held = lines.get(key);
    held.bytes += bytes[i];
    if (bytes[i] > bytes[held.largest]) held.largest = i;
  }
  return [...lines.values()].sort((a, b) => b.bytes - a.bytes);
}

function kindsAt(launch) {
  return data.kinds.flatMap((name, kind) => {
    const bytes = routine.byKind[kind][launch];
    return bytes ? [`${size(bytes)} ${name}`] : [];
  }).reverse();
}

function bufferText(i) {
  const { tensor, bytes, kind, place, offset, fixed, replayed, fetched, sent, first, last } = routine.allocations;
  const why = fixed[i] ? ["Its place is fixed for the whole run."] : [
    `${fetched[i] ? "Moved in from" : replayed[i] ? "Recomputed by" : "Made by"} ${launchText(first[i])}.`,
    `${sent[i] ? "Moved out by the end of" : "Alive because it is needed until"} ${launchText(last[i])}.`,
  ];
  return [
    `${data.tensors[tensor[i]]}: ${size(bytes[i])} of ${data.kinds[kind[i]]}`,
    `${placeText(place[i])}:  ${sourceOf(place[i])}`, `It starts at byte ${offset[i].toLocaleString("en")}.`, ...why,
  ].join("\n");
}
