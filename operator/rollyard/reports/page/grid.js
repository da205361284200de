// The task-by-agent grid. One page of it is in the document at a time, so its size does not slow it.

const grid = byId("grid").tBodies[0];
const pageSize = Math.max(1, Math.min(50, Math.floor(2000 / (data.agents.length * data.perTask))));
const flipped = new Set(data.flipped);
const rolloutsById = new Map(data.rollouts.map((rollout) => [rollout.id, rollout]));

function meanOf(rollouts) {
  const values = rollouts.map((rollout) => rollout.score).filter((value) => value !== null);
  return values.length ? values.reduce((sum, value) => sum + value) / values.length : null;
}

const rows = data.tasks.map((task, index) => ({ ...task, index, rollouts: [], cells: data.agents.map(() => []) }));
for (const rollout of data.rollouts) {
  const [task, agent, replicate] = rollout.at;
  rows[task].rollouts.push(rollout);
  rows[task].cells[agent][replicate] = rollout;
}
for (const row of rows) {
  const verdicts = new Set(row.rollouts.map(verdict));
  row.passed = verdicts.has("pass");
  row.failed = verdicts.has("fail") || verdicts.has("partial");
  row.unscored = verdicts.has("unscored");
  row.mean = meanOf(row.rollouts);
  row.means = row.cells.map(meanOf);
  const known = row.means.filter((mean) => mean !== null);
  row.split = known.length ? Math.max(...known) - Math.min(...known) : 0;
  row.words = [row.name, ...row.labels].join("\n").toLowerCase();
}

const FILTERS = {
  all: () => true,
  never: (row) => row.failed && !row.passed,
  sometimes: (row) => row.failed && row.passed,
  always: (row) => row.passed && !row.failed,
  unscored: (row) => row.unscored,
  doubtful: (row) => row.rollouts.some((rollout) => rollout.flag === "doubtful"),
  flipped: (row) => flipped.has(row.name),
};
const ORDERS = {
  plan: () => 0,
  hardest: (row) => row.mean ?? Number.MAX_VALUE,
  easiest: (row) => -(row.mean ?? -Number.MAX_VALUE),
  split: (row) => -row.split,
};

let shown = rows;
let page = 0;

function drawMark(row, agent, rollout) {
  if (!rollout) return element("span", "mark waiting");
  const mark = element("button", `mark ${verdict(rollout)}${packedTranscript(rollout) ? "" : " pale"}`);
  if (rollout.flag) mark.classList.add("flagged");
  mark.dataset.id = rollout.id;
  mark.tabIndex = -1;
  mark.title = `${rollout.outcome}, ${rollout.words}${rollout.flag ? `, ${rollout.flag}` : ""}`;
  mark.ariaLabel = `${row.name}, ${data.agents[agent]}, rollout ${rollout.at[2] + 1}: ${mark.title}`;
  return mark;
}

function drawRow(row) {
  const name = element("th", "", row.name, row.labels.map((label) => element("span", "badge", label)));
  name.scope = "row";
  const cells = row.cells.map((cell, agent) => {
    const mean = element("span", "mean", data.means[row.index * data.agents.length + agent]);
    const marks = Array.from({ length: data.perTask }, (_, index) => drawMark(row, agent, cell[index]));
    return element("td", "", element("div", "marks", mean, marks));
  });
  return element("tr", "", name, cells);
}

function turnTo(number) {
  page = number;
  const first = page * pageSize;
  const last = Math.min(first + pageSize, shown.length);
  grid.replaceChildren(...shown.slice(first, last).map(drawRow));
  grid.querySelector("button")?.setAttribute("tabindex", "0");
  const range = `${count(first + 1)}\u2013${count(last)} of ${count(shown.length)}`;
  byId("range").textContent = shown.length ? range : "No task matches";
  byId("back").disabled = page === 0;
  byId("forward").disabled = last === shown.length;
}

function refilter() {
  const words = byId("find").value.trim().toLowerCase();
  const choice = byId("show").value;
  const hasOutcome = (row) => row.rollouts.some((rollout) => `outcome:${rollout.outcome}` === choice);
  const key = ORDERS[byId("sort").value];
  shown = rows.filter((row) => row.words.includes(words)).filter(FILTERS[choice] ?? hasOutcome);
  shown.sort((one, other) => key(one) - key(other));
  turnTo(0);
}

function jumpToGrid(words, choice) {
  byId("find").value = words;
  byId("show").value = choice;
  refilter();
  byId("tasks").scrollIntoView();
  grid.querySelector("button")?.focus();
}

/** Where an arrow key leads. The grid is one tab stop, or a keyboard could never leave it. */
function neighbour(mark, key) {
  const marksOf = (row) => [...(row?.querySelectorAll("button") ?? [])];
  const lines = [...grid.rows].filter((row) => row.querySelector("button"));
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

function viewAdjacent(step) {
  const rollouts = shown.flatMap((row) => row.rollouts);
  const rollout = rollouts[rollouts.indexOf(viewed) + step];
  if (rollout) view(rollout);
}

function viewLinked() {
  const rollout = rolloutsById.get(location.hash.slice(1));
  if (rollout) view(rollout);
}

for (const id of ["find", "show", "sort"]) byId(id).addEventListener("input", refilter);
byId("back").addEventListener("click", () => turnTo(page - 1));
byId("forward").addEventListener("click", () => turnTo(page + 1));
byId("previous").addEventListener("click", () => viewAdjacent(-1));
byId("next").addEventListener("click", () => viewAdjacent(1));
addEventListener("hashchange", viewLinked);

document.addEventListener("click", (event) => {
  const { id, task, outcome } = event.target.closest("button")?.dataset ?? {};
  if (id) view(rolloutsById.get(id));
  if (task) jumpToGrid(task, "flipped");
  if (outcome) jumpToGrid("", `outcome:${outcome}`);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (viewer.open) {
    if (event.key === "j" || event.key === "k") viewAdjacent(event.key === "j" ? 1 : -1);
    return;
  }
  const inGrid = grid.contains(event.target);
  const next = event.key === "/" ? byId("find") : inGrid && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});

grid.addEventListener("focusin", (event) => {
  grid.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
  event.target.tabIndex = 0;
});

viewer.addEventListener("close", () => {
  history.replaceState(null, "", location.href.split("#")[0]);
  const index = shown.indexOf(rows[viewed.at[0]]);
  if (index >= 0 && Math.floor(index / pageSize) !== page) turnTo(Math.floor(index / pageSize));
  grid.querySelector(`[data-id="${viewed.id}"]`)?.focus();
});

refilter();
viewLinked();
