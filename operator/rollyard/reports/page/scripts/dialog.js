// The dialog over the grid: one rollout, or two side by side where there is a baseline.

const viewer = byId("viewer");
const CLOSED = { open: "", beside: "", try: "", try2: "", file: "", file2: "" };
const RUNNING_MILLISECONDS = 3000;
let opened = { key: null, rollouts: [] };

/** The other side's rollout of the same task: one that ended otherwise, if there is one. */
function counterpart({ row, column, position }) {
  const partner = partnerOf(column);
  const others = partner ? positionsOf(partner, row).filter((other) => endingAt(partner.side, other)) : [];
  const differs = (other) => endingAt(partner.side, other).verdict !== endingAt(column.side, position).verdict;
  return others.length ? { row, column: partner, position: others.find(differs) ?? others[0] } : null;
}

/** In the address, `open` is a rollout of the page's run, and `beside` one of the baseline. */
function openRollout(rollout, remember = true) {
  const pair = [rollout, counterpart(rollout)];
  if (!rollout.column.baseline && partnerOf(rollout.column)) pair.reverse();
  const [open, beside] = pair.map((each) => (each ? slotName(each.column.side, each.position) : ""));
  choose({ ...CLOSED, open, beside }, remember);
}

function openAdjacent(step) {
  const now = opened.rollouts[0];
  const { shown, matches } = view;
  const fitting = (row) => columns.flatMap((column) => positionsOf(column, row).map((position) => ({ row, column, position })));
  const isNow = ({ column, position }) => column === now.column && position === now.position;
  const leads = ({ row, column, position }) => matches(row, column, position) && (column.baseline || !partnerOf(column) || !matchesIn(row, partnerOf(column)));
  const matchesIn = (row, column) => positionsOf(column, row).some((position) => matches(row, column, position));
  for (let index = Math.max(shown.indexOf(now.row), 0); shown[index]; index += step) {
    const line = step > 0 ? fitting(shown[index]) : fitting(shown[index]).reverse();
    const next = line.slice(line.findIndex(isNow) + 1).find(leads);
    if (next) return openRollout(next, false);
  }
}

/** Replaces a pane's content, and keeps the reader's place if it is still the same rollout. */
function fillPane(pane, parts, same) {
  const buttons = () => [...pane.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  const folds = [...pane.querySelectorAll("details")].map((fold) => fold.open);
  const top = pane.scrollTop;
  pane.replaceChildren(element("div", "", parts));
  if (same) pane.querySelectorAll("details").forEach((fold, index) => (fold.open = folds[index] ?? fold.open));
  if (focused >= 0) (buttons()[focused] ?? pane).focus({ preventScroll: true });
  pane.scrollTop = same ? top : 0;
  if (!same) pane.querySelector("mark")?.scrollIntoView({ block: "center" });
}

async function drawDialog(force = false) {
  const state = chosen();
  const key = JSON.stringify([...Object.keys(CLOSED), "tab"].map((name) => state[name]));
  if (key === opened.key && !force) return;
  const same = key === opened.key;
  const named = [rolloutNamed(data.sides[0], state.open), rolloutNamed(data.sides.at(-1), state.beside)];
  const rollouts = named.filter(Boolean);
  const mine = (opened = { key, rollouts: rollouts.length ? rollouts : opened.rollouts, endings: endingsOf(rollouts) });
  if (!rollouts.length) return viewer.close();
  const text = state.deep && state.find.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  sought = text ? new RegExp(`(${text})`, "i") : null;
  const parts = rollouts.map((rollout) => {
    const [name, suffix] = rollout === named[0] ? ["open", ""] : ["beside", "2"];
    const onOpen = (position) => choose({ [name]: slotName(rollout.column.side, position), [`try${suffix}`]: "", [`file${suffix}`]: "" });
    return drawPane(rollout, suffix, onOpen).catch((error) => warnings([error.message]));
  });
  const panes = byId("panes").children;
  while (panes.length > rollouts.length) panes[panes.length - 1].remove();
  while (panes.length < rollouts.length) byId("panes").append(Object.assign(element("div", "pane"), { tabIndex: 0 }));
  if (!viewer.open) {
    for (const pane of panes) pane.replaceChildren(muted("Loading"));
    byId("viewer-title").textContent = rollouts[0].row.name;
    viewer.showModal();
    panes[0].focus();
  }
  const drawn = await Promise.all(parts);
  if (opened !== mine) return;
  byId("viewer-title").textContent = rollouts[0].row.name;
  drawn.forEach((each, index) => fillPane(panes[index], each, same));
  if (mine.endings.includes("Running")) setTimeout(() => opened === mine && drawDialog(true), RUNNING_MILLISECONDS);
}

function endingsOf(rollouts) {
  return rollouts.map(({ column, position }) => endingAt(column.side, position).outcome);
}

byId("previous").addEventListener("click", () => openAdjacent(-1));
byId("next").addEventListener("click", () => openAdjacent(1));
byId("close").addEventListener("click", () => viewer.close());
viewer.addEventListener("click", (event) => event.target === viewer && viewer.close());
viewer.addEventListener("keydown", (event) => {
  if (isShortcut(event) && (event.key === "j" || event.key === "k")) openAdjacent(event.key === "j" ? 1 : -1);
});

viewer.addEventListener("close", () => {
  if (viewer.open) return;
  const [{ row, column, position }] = opened.rollouts;
  const page = Math.floor(view.shown.indexOf(row) / pageSize()) + 1;
  if (chosen().open || chosen().beside) choose({ ...CLOSED, tab: "", ...(page > 0 && { page: page > 1 ? page : "" }) }, true);
  focusMark(markId(column, position));
});
