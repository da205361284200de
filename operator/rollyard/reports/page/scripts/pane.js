// One rollout: its verdict, its rounds and attempts, and one tab of an attempt's record.

const TABS = ["transcript", "evidence", "files"];
const REPLICATES_SHOWN = 32;

function drawVerdict(round) {
  const fact = ([name, value]) => element("li", "", element("span", "muted", name), element("b", "", value));
  const badge = element("span", `badge ${verdict(round)}`, round.words);
  const cause = round.score === null && round.cause && element("span", "muted", `cause: ${round.cause}`);
  return [
    element("p", "verdict", badge, element("b", "", round.outcome), cause),
    round.message && element("p", "prose", round.message),
    round.advice && muted(round.advice),
    warnings(round.notes),
    element("ul", "facts", round.facts.map(fact)),
    round.steps.length > 0 && table(["Step", "Outcome", "Reward", "Calls", "Agent", "Grading"], round.steps),
  ];
}

function drawPlace({ row, column, position }, onOpen) {
  const { side, agent } = column;
  const replicate = position % side.perTask;
  const start = Math.max(0, replicate - REPLICATES_SHOWN / 2);
  const marks = positionsOf(column, row).slice(start, start + REPLICATES_SHOWN).map((other) => {
    const mark = drawMark(row, column, other);
    mark.ariaCurrent = other === position;
    if (mark.matches("button")) mark.addEventListener("click", () => onOpen(other));
    return mark;
  });
  const run = data.sides.length > 1 ? ` in ${side.name}` : "";
  const name = element("b", "viewer-place", `${side.agents[agent]}${run} \u00b7 rollout ${replicate + 1} of ${count(side.perTask)}`);
  const baseline = columns.some((each) => each.baseline === column) && element("span", "badge", "baseline");
  return element("div", "place", name, baseline, side.perTask > 1 && element("span", "marks", marks));
}

/** Every attempt of every round, oldest first. */
function triesOf(slot) {
  return slot.rounds.flatMap((round) =>
    [...round.earlier, { ...round, number: round.attempt }].map(({ number, outcome, message }) => ({
      key: `${round.round}.${number}`,
      label: `${slot.rounds.length > 1 ? `Round ${round.round}, attempt` : "Attempt"} ${number}: ${outcome}`,
      counts: round.round === slot.counted && number === round.attempt,
      round,
      number,
      message,
    })),
  );
}

async function drawRecord(attempt, running, state, set) {
  if (!attempt.attempt) return muted("There is no attempt to show.");
  if (served && state.tab === "evidence") return drawEvidence(attempt);
  if (served && state.tab === "files") return drawFiles(attempt, state.file, (file) => set({ file }));
  const transcript = await source.transcript(attempt);
  if (transcript) return drawTranscript(transcript, running);
  return [element("p", "hint", "This page holds no transcript of it. To see every one:"), block(`rollyard view ${attempt.side.uri}`)];
}

/** `suffix` marks this pane's own keys in the address. The tab is shared, so that both show the same part. */
async function drawPane(rollout, suffix, onOpen) {
  const all = chosen();
  const state = { tab: TABS.includes(all.tab) ? all.tab : TABS[0], file: all[`file${suffix}`] };
  const set = (changes) => choose(Object.fromEntries(Object.entries(changes).map(([key, value]) => [key + suffix, value])));
  const { side } = rollout.column;
  const slot = await source.slot(side, rollout.position);
  const tries = triesOf(slot);
  const shown = tries.find(({ key }) => key === all[`try${suffix}`]) ?? tries.find(({ counts }) => counts);
  const attempt = { side, position: rollout.position, round: shown.round.round, attempt: shown.number, counts: shown.counts };
  const pick = (each) => button("", each.label, () => set({ try: each.counts ? "" : each.key, file: "" }), each === shown);
  const tab = (name) => button("", name[0].toUpperCase() + name.slice(1), () => choose({ tab: name }), name === state.tab);
  const record = await drawRecord(attempt, slot.running, state, set).catch((error) => warnings([error.message]));
  return [
    drawPlace(rollout, onOpen),
    drawVerdict(shown.round),
    tries.length > 1 && element("p", "tries", tries.map(pick)),
    !shown.counts && warnings([`${shown.label}. It does not count. ${shown.message ?? ""}`]),
    served && element("p", "tabs", TABS.map(tab)),
    element("div", "record", record),
    element("p", "hint", "In a terminal:"),
    block(`rollyard show ${shown.round.uri}${slot.running ? " --follow" : ""}`),
  ];
}
