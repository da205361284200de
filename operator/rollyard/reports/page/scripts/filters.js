// Which tasks are shown, and which of their rollouts match. Searches run in the background, and redraw as they find.

const FIELDS = ["find", "deep", "agent", "show", "min", "max", "sort"];
const SEARCHED_AT_ONCE = 64;
const TASK_FILTERS = new Map([
  ["never", (row) => row.failed && !row.passed],
  ["sometimes", (row) => row.failed && row.passed],
  ["always", (row) => row.passed && !row.failed],
  ["flipped", (row) => data.flipped.has(row.name)],
]);
const ORDERS = new Map([
  ["hardest", (row) => row.mean ?? Number.MAX_VALUE],
  ["easiest", (row) => -(row.mean ?? -Number.MAX_VALUE)],
  ["split", (row) => -row.split],
]);

let search = { key: null, found: [], note: "" };

/** Every filter but the text, as a test of a task and a test of a rollout. */
function plainFilters(state) {
  const byRollout = state.show && !TASK_FILTERS.has(state.show);
  const [low, high] = [state.min || "-Infinity", state.max || "Infinity"].map(Number);
  const tolerance = 1 - data.passScore;
  const fits = (ending) =>
    ending !== undefined &&
    (!byRollout || [ending.verdict, ending.flag, `outcome:${ending.outcome}`].includes(state.show)) &&
    (!(state.min || state.max) || (ending.score !== null && ending.score >= low - tolerance && ending.score <= high + tolerance));
  const agent = state.agent && columns[Number(state.agent)];
  return {
    narrows: Boolean(byRollout || state.min || state.max || agent),
    task: TASK_FILTERS.get(state.show) ?? (() => true),
    rollout: (column, position) => (!agent || column === agent) && fits(endingAt(column.side, position)),
  };
}

/** The tasks to show, in order, and the test of a rollout. */
function selection(state) {
  const { narrows, task, rollout } = plainFilters(state);
  const text = state.find.trim().toLowerCase();
  const named = (row) => !text || holds([row.name, row.labels], text);
  const matches = (row, column, position) =>
    rollout(column, position) && (search.found[column.side.number]?.has(position) || named(row));
  let matching = 0;
  const shown = rows.filter(task).filter((row) => {
    if (!narrows && !text) return true;
    const before = matching;
    for (const column of columns) for (const position of positionsOf(column, row)) matching += matches(row, column, position);
    return matching > before || (!narrows && named(row));
  });
  const key = ORDERS.get(state.sort);
  if (key) shown.sort((one, other) => key(one) - key(other));
  return { shown, matches, matching: narrows || text ? matching : null };
}

async function searchTranscripts(mine, state, text) {
  const { task, rollout } = plainFilters(state);
  const candidates = data.sides.map(() => []);
  for (const row of rows.filter(task)) {
    for (const column of columns) {
      const readable = (position) => rollout(column, position) && source.hasTranscript(column.side, position);
      for (const position of positionsOf(column, row).filter(readable)) candidates[column.side.number].push(position);
    }
  }
  const total = candidates.flat().length;
  let [done, drawn] = [0, 0];
  for (const side of data.sides) {
    for (const left = candidates[side.number]; left.length && search === mine; ) {
      const batch = left.splice(0, SEARCHED_AT_ONCE);
      for (const position of await source.searchTranscripts(side, text, batch)) mine.found[side.number].add(position);
      mine.note = `searched ${count((done += batch.length))} of ${counted(total, "transcript")}`;
      if (Date.now() - drawn < 1000) continue;
      drawGrid(true);
      drawn = Date.now();
    }
  }
}

/** Starts the search that the filters ask for, unless it is the one that is running. */
async function startSearch(state) {
  const text = state.find.trim().toLowerCase();
  const key = JSON.stringify(state.deep ? [text, state.agent, state.show, state.min, state.max] : [text]);
  if (key === search.key) return;
  const mine = (search = { key, found: data.sides.map(() => new Set()), note: text && "searching" });
  if (!text) return;
  await new Promise((resolve) => setTimeout(resolve, 200)); // for the next key to be typed
  if (search !== mine) return;
  try {
    for (const side of data.sides) mine.found[side.number] = new Set(await source.searchVerdicts(side, text));
    mine.note = "";
    if (state.deep) await searchTranscripts(mine, state, text);
  } catch (error) {
    mine.note = `the search failed: ${error.message}`;
  }
  if (search === mine) drawGrid(true);
}

function drawControls(state) {
  const outcomes = [...new Set(data.sides.flatMap((side) => side.endings.map(({ outcome }) => outcome)))].sort();
  const choices = byId("outcome-choices");
  if (choices.children.length !== outcomes.length) {
    choices.replaceChildren(...outcomes.map((name) => new Option(name, `outcome:${name}`)));
  }
  for (const name of FIELDS) {
    const field = byId(name);
    if (name === "deep") field.checked = Boolean(state.deep);
    else if (field.value !== state[name]) field.value = state[name];
  }
  byId("clear").hidden = !FIELDS.some((name) => state[name]);
}

const noFilters = () => Object.fromEntries([...FIELDS, "page"].map((name) => [name, ""]));

for (const name of FIELDS) {
  byId(name).addEventListener("input", ({ target }) => {
    choose({ [name]: name === "deep" ? (target.checked ? "1" : "") : target.value, page: "" });
  });
}
byId("clear").addEventListener("click", () => {
  choose(noFilters());
  byId("find").focus();
});
