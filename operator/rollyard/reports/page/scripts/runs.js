// The page's run and its baseline. A rollout is only a number, its position in its run, until it is opened.

const RUNNING = -2;
let data, columns, rows;

function verdict({ score }) {
  if (score === null) return "unscored";
  if (score >= data.passScore) return "pass";
  return score > 0 ? "partial" : "fail";
}

/** A column's rollouts of one task have the positions from here on. It is negative if it lacks the task. */
function firstPosition({ side, agent }, row) {
  const task = side.places ? side.places[row.index] : row.index;
  return task < 0 ? -1 : (task * side.agents.length + agent) * side.perTask;
}

function positionsOf(column, row) {
  const first = firstPosition(column, row);
  return first < 0 ? [] : Array.from({ length: column.side.perTask }, (_, index) => first + index);
}

function endingAt(side, position) {
  const index = side.slots[position];
  return index === RUNNING ? { verdict: "running", outcome: "Running", words: "no result yet", score: null } : side.endings[index];
}

function slotName(side, position) {
  const group = Math.floor(position / side.perTask);
  return `t${Math.floor(group / side.agents.length)}-a${group % side.agents.length}-n${position % side.perTask}`;
}

/** The rollout that a slot's name means, or null. */
function rolloutNamed(side, name) {
  const [task, agent, replicate] = SLOT_NAME.exec(name)?.slice(1).map(Number) ?? [];
  const position = (task * side.agents.length + agent) * side.perTask + replicate;
  const row = rows[side.places ? side.places.indexOf(task) : task];
  const column = columns.find((each) => each.side === side && each.agent === agent);
  return row && column && replicate < side.perTask && endingAt(side, position) ? { row, column, position } : null;
}

/** The column that this one is compared with, if any. */
function partnerOf(column) {
  return column.baseline ?? columns.find((each) => each.baseline === column);
}

function describeRow(name, index) {
  const row = { name, index, labels: data.labels?.[index] ?? [], passed: false, failed: false };
  let [total, scored, lowest, highest] = [0, 0, Infinity, -Infinity];
  for (const column of columns) {
    let [sum, known] = [0, 0];
    const first = firstPosition(column, row);
    for (let position = first; first >= 0 && position < first + column.side.perTask; position++) {
      const ending = column.side.endings[column.side.slots[position]];
      if (!ending || ending.score === null) continue;
      sum += ending.score;
      known += 1;
      if (!column.side.number) row[ending.verdict === "pass" ? "passed" : "failed"] = true;
    }
    if (known) [lowest, highest] = [Math.min(lowest, sum / known), Math.max(highest, sum / known)];
    if (!column.side.number) [total, scored] = [total + sum, scored + known];
  }
  row.mean = scored ? total / scored : null;
  row.split = Math.max(highest - lowest, 0);
  return row;
}

function loadRuns() {
  data = JSON.parse(byId("data").textContent);
  data.flipped = new Set(data.flipped);
  data.sides.forEach((side, number) => {
    side.number = number;
    side.means = side.means.split(" ");
    side.endings = side.endings.map(([outcome, score, words, flag]) => ({ outcome, score, words, flag, verdict: verdict({ score }) }));
  });
  const [main, other] = [data.sides[0], data.sides.at(-1)];
  const theirs = other === main ? [] : [...new Set(Object.values(data.pairs))];
  columns = [...main.agents.map((_, agent) => ({ side: main, agent })), ...theirs.map((agent) => ({ side: other, agent }))];
  for (const [agent, baseline] of Object.entries(data.pairs)) {
    columns[agent].baseline = columns.find((column) => column.side === other && column.agent === baseline);
  }
  rows = data.tasks.map(describeRow);
}
