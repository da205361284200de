// The task-by-agent grid. One page of it is in the document at a time, so its size does not slow it.

const grid = byId("grid").tBodies[0];
const MARKS_IN_A_CELL = 200;
const MARKS_IN_A_PAGE = 2000;
const widened = new Map(); // how many marks a cell shows, where the user asked for more
let view = { key: null };

function pageSize() {
  const marks = columns.reduce((sum, { side }) => sum + Math.min(side.perTask, MARKS_IN_A_CELL), 0);
  return Math.max(1, Math.min(50, Math.floor(MARKS_IN_A_PAGE / marks)));
}

const markId = ({ side }, position) => `${side.number ? "baseline-" : ""}${slotName(side, position)}`;

function drawMark(row, { side, agent }, position) {
  const ending = endingAt(side, position);
  if (!ending) return element("span", "mark waiting");
  const mark = element("button", `mark ${ending.verdict}${source.hasTranscript(side, position) ? "" : " pale"}`);
  if (ending.flag) mark.classList.add("flagged");
  mark.title = [ending.outcome, ending.words, ending.flag].filter(Boolean).join(", ");
  mark.ariaLabel = `${row.name}, ${side.agents[agent]}, rollout ${(position % side.perTask) + 1}: ${mark.title}`;
  return mark;
}

function drawCell(row, column) {
  const { side } = column;
  const first = firstPosition(column, row);
  const all = positionsOf(column, row);
  const matches = (position) => view.matching === null || view.matches(row, column, position);
  const positions = all.length > MARKS_IN_A_CELL ? all.filter(matches) : all;
  const most = widened.get(markId(column, first)) ?? MARKS_IN_A_CELL;
  const marks = positions.slice(0, most).map((position) => {
    const mark = drawMark(row, column, position);
    if (!matches(position)) mark.classList.add("other");
    if (!mark.matches("button")) return mark;
    mark.dataset.id = markId(column, position);
    mark.tabIndex = -1;
    mark.addEventListener("click", () => openRollout({ row, column, position }));
    return mark;
  });
  const widen = () => {
    widened.set(markId(column, first), most * 5);
    drawGrid(true);
  };
  const more = positions.length > most && button("more", `${count(positions.length - most)} more`, widen);
  const mean = element("span", "mean", first < 0 ? "not run" : side.means[first / side.perTask]);
  return element("td", side.number ? "base" : "", element("div", "marks", mean, marks, more));
}

function drawRow(row) {
  const name = element("th", "", row.name, row.labels.map((label) => element("span", "badge", label)));
  name.scope = "row";
  return element("tr", "", name, columns.map((column) => drawCell(row, column)));
}

function drawHeadings() {
  const heading = ({ side, agent }) => {
    const run = data.sides.length > 1 && element("small", "", side.number ? `baseline: ${side.name}` : side.name);
    return element("th", side.number ? "base" : "", side.agents[agent], run);
  };
  byId("grid").tHead.replaceChildren(element("tr", "", element("th", "", "Task"), columns.map(heading)));
}

/** `force` is for when the runs or a search's findings have changed, and the address has not. */
function drawGrid(force = false) {
  const state = chosen();
  const key = JSON.stringify([...FIELDS, "page"].map((name) => state[name]));
  if (key === view.key && !force) return;
  startSearch(state);
  view = { key, ...selection(state) };
  const { shown, matching } = view;
  const size = pageSize();
  view.page = Math.max(1, Math.min(Number.parseInt(state.page) || 1, Math.ceil(shown.length / size)));
  const first = (view.page - 1) * size;
  const last = Math.min(first + size, shown.length);
  const focused = grid.contains(document.activeElement) && document.activeElement.dataset.id;
  drawControls(state);
  drawHeadings();
  grid.replaceChildren(...shown.slice(first, last).map(drawRow));
  (grid.querySelector("[data-id]:not(.other)") ?? grid.querySelector("[data-id]"))?.setAttribute("tabindex", "0");
  if (focused) focusMark(focused, { preventScroll: true });
  byId("range").textContent = shown.length ? `${count(first + 1)}\u2013${count(last)} of ${counted(shown.length, "task")}` : "No task matches";
  byId("found").textContent = [matching !== null && `${counted(matching, "rollout")} found`, search.note].filter(Boolean).join(", ");
  byId("back").disabled = view.page === 1;
  byId("forward").disabled = last === shown.length;
}

function focusMark(id, options) {
  grid.querySelector(`[data-id="${id}"]`)?.focus(options);
}

/** Where an arrow key leads. The grid is one tab stop, or a keyboard could never leave it. */
function neighbour(mark, key) {
  const marksOf = (row) => [...(row?.querySelectorAll("[data-id]") ?? [])];
  const lines = [...grid.rows].filter((row) => row.querySelector("[data-id]"));
  const line = lines.indexOf(mark.closest("tr"));
  const marks = marksOf(lines[line]);
  const column = marks.indexOf(mark);
  const beside = (others) => others[column] ?? others.at(-1);
  return {
    ArrowLeft: marks[column - 1],
    ArrowRight: marks[column + 1],
    ArrowUp: beside(marksOf(lines[line - 1])),
    ArrowDown: beside(marksOf(lines[line + 1])),
    Home: marks[0],
    End: marks.at(-1),
  }[key];
}

byId("back").addEventListener("click", () => choose({ page: view.page - 1 }));
byId("forward").addEventListener("click", () => choose({ page: view.page + 1 }));

grid.addEventListener("keydown", (event) => {
  const next = isShortcut(event) && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});

grid.addEventListener("focusin", (event) => {
  if (!event.target.dataset.id) return;
  grid.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
  event.target.tabIndex = 0;
});

// The figures' buttons, for a flipped task or an outcome, filter the grid.
document.addEventListener("click", (event) => {
  const { task, outcome } = event.target.closest("button")?.dataset ?? {};
  if (task === undefined && !outcome) return;
  choose({ ...noFilters(), find: task ?? "", show: outcome ? `outcome:${outcome}` : "flipped" }, true);
  byId("tasks").scrollIntoView();
  grid.querySelector('[tabindex="0"]')?.focus();
});
