// The tables and the source.
const tableRows = 8;

// A cell is a text, or a button: {text, press, buffer}. The first `numbers` columns are aligned to the right.
function fillTable(id, headings, numbers, rows, otherwise) {
  const table = $(id);
  table.replaceChildren(table.caption);
  if (rows.length === 0) return element(table.insertRow(), "td", otherwise);
  const head = table.createTHead().insertRow(), body = table.createTBody();
  headings.forEach((text, i) => (element(head, "th", text).className = i < numbers ? "number" : ""));
  for (const cells of rows) {
    const row = body.insertRow();
    cells.forEach((cell, i) => {
      const td = Object.assign(row.insertCell(), { className: i < numbers ? "number" : "" });
      if (!cell.press) return (td.textContent = cell);
      Object.assign(element(td, "button", cell.text), { buffer: cell.buffer });
      row.onclick = cell.press;
    });
  }
}

const selector = (text, buffer) => ({ text, buffer, press: () => select(buffer) });
const lineName = ({ file, line }) => `${data.files[file].name.split("/").pop()}:${line}`;

const sourceRows = data.files.map((file) => {
  element($("source"), "h3", file.name);
  return file.lines.map((text, i) => {
    const row = element($("source"), "div");
    for (const cell of ["", i + 1, text]) element(row, "span", cell);
    return row;
  });
});

// Scrolls the source alone, and never the page.
function reveal(place) {
  const { file, line } = data.places[place], row = sourceRows[file][line - 1];
  if (row) $("source").scrollTop = row.offsetTop - $("source").clientHeight / 2;
}

function drawMoment() {
  const { bytes, tensor, kind, place } = routine.allocations, live = routine.live[chosen], lines = linesNow();
  const peakText = chosen === routine.peak ? "the peak, " : "";
  $("moment").textContent = `${size(live)} at ${peakText}${launchText(chosen)}`;
  $("kinds").textContent = kindsAt(chosen).join(", ");
  fillTable("lines", ["Bytes", "Share", "Line", "Source"], 2, lines.slice(0, tableRows).map((held) => [
    size(held.bytes), `${(100 * held.bytes / live).toFixed(1)}%`,
    selector(lineName(held), held.largest), sourceOf(place[held.largest]),
  ]), "None");
  const largest = liveAt(chosen).sort((a, b) => bytes[b] - bytes[a]).slice(0, tableRows);
  fillTable("buffers", ["Bytes", "Tensor", "Kind", "From"], 1, largest.map((i) => [
    size(bytes[i]), selector(data.tensors[tensor[i]], i), data.kinds[kind[i]], placeText(place[i]),
  ]), "None");

  const now = data.places[routine.launches.place[chosen]];
  sourceRows.forEach((rows, file) => rows.forEach((row, i) => {
    Object.assign(row.firstChild, { textContent: "", style: "" });
    row.classList.toggle("now", file === now.file && i + 1 === now.line);
  }));
  for (const held of lines) {
    const cell = sourceRows[held.file][held.line - 1]?.firstChild, share = 100 * held.bytes / live;
    const style = `background: linear-gradient(to left, var(--rule) ${share}%, transparent ${share}%)`;
    if (cell) Object.assign(cell, { textContent: size(held.bytes), style });
  }
  if (lines.length > 0) reveal(place[lines[0].largest]);
}

// This leaves the tables' rows in place, so that the keyboard keeps its focus.
function drawSelection() {
  $("details").textContent = selected < 0 ? "No buffer is selected." : bufferText(selected);
  for (const button of $("now").querySelectorAll("button")) button.ariaPressed = button.buffer === selected;
  if (selected >= 0) reveal(routine.allocations.place[selected]);
}

function drawPlanTables() {
  fillTable("budgets", ["--budget", "Of the whole", "Extra time", ""], 3, data.budgets.map((p) => [
    p.flag, `${(100 * p.arena / data.unbudgeted).toFixed(1)}%`, percent(p.recompute), p.is_this ? "this plan" : "",
  ]));
  fillTable("recomputed", ["Extra time", "Launches", "Kernel", "From"], 2, data.recomputed.map((r) => [
    percent(r.time), r.times, r.op, placeText(r.place),
  ]), "Nothing.");
  if (!data.flows) return;
  $("flows").hidden = false;
  $("flows").caption.textContent = `What is offloaded: ${size(data.offloaded)}`;
  fillTable("flows", ["Held", "Read a step", "Written", "Waited for", "Kind", "From"], 4, data.flows.map((f) => [
    size(f.bytes), size(f.read_bytes), size(f.written_bytes), percent(f.wait), f.kind, placeText(f.place),
  ]));
}
