// One rollout: its verdict, the grader's output and its turns.

const viewer = byId("viewer");
const OPEN_CHARACTERS = 1500;
let viewed = null;

const packedTranscript = (rollout) => byId(`transcript-${rollout.id}`);
const block = (text) => element("pre", "", text || "(empty)");

async function unpack(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function fold(title, text, open = text.length <= OPEN_CHARACTERS) {
  const size = element("span", "muted", ` (${count(text.length)} characters)`);
  const node = element("details", "", element("summary", "", title, !open && size), block(text));
  node.open = open;
  return node;
}

function drawCall(call) {
  const argument = ([name, value]) => [element("dt", "", name), element("dd", "", block(value))];
  return element(
    "div",
    "call",
    element("p", "tool", call.name),
    element("dl", "", call.arguments.flatMap(argument)),
    call.result !== null && fold("Result", call.result),
  );
}

function drawStep(step) {
  if (step.note) return element("h3", "", step.note);
  const tokens = step.tokens && element("span", "muted", ` \u00b7 ${count(step.tokens)} tokens`);
  return element(
    "article",
    step.source === "agent" ? "step by-agent" : "step",
    element("p", "eyebrow", `${step.id} \u00b7 ${step.source}`, tokens),
    step.reasoning && fold("Reasoning", step.reasoning, false),
    step.text && (step.source === "system" ? fold("Text", step.text, false) : element("p", "prose", step.text)),
    step.calls.map(drawCall),
  );
}

function drawTranscript({ steps, grader, agent, problem }) {
  const spoke = steps.some((step) => step.source === "agent");
  return [
    element("h3", "", "Grader"),
    grader === null ? element("p", "muted", "It left no output.") : fold("grader.log", grader, true),
    element("h3", "", "Trajectory"),
    problem && element("ul", "warnings", element("li", "", problem)),
    !steps.length && element("p", "muted", "No turn was recorded."),
    ...steps.map(drawStep),
    agent && fold("agent.log", agent, !spoke),
  ];
}

function drawVerdict(rollout) {
  const fact = ([name, value]) => element("li", "", element("span", "muted", name), element("b", "", value));
  const advice = !rollout.flag && rollout.outcome !== "Completed" && Object.hasOwn(data.advice, rollout.outcome);
  return [
    element(
      "p",
      "verdict",
      element("span", `badge ${verdict(rollout)}`, rollout.words),
      element("b", "", rollout.outcome),
      rollout.score === null && element("span", "muted", `cause: ${rollout.cause}`),
    ),
    rollout.message && element("p", "prose", rollout.message),
    advice && element("p", "muted", data.advice[rollout.outcome]),
    rollout.notes.length && element("ul", "warnings", rollout.notes.map((note) => element("li", "", note))),
    element("ul", "facts", rollout.facts.map(fact)),
  ];
}

async function view(rollout) {
  viewed = rollout;
  const [task, agent, replicate] = rollout.at;
  const script = packedTranscript(rollout);
  const transcript = script && (await unpack(script));
  if (viewed !== rollout) return;
  byId("viewer-title").textContent = data.tasks[task].name;
  byId("viewer-place").textContent = `${data.agents[agent]} \u00b7 rollout ${replicate + 1} of ${data.perTask}`;
  const source = transcript ? "The whole record:" : "This page holds no transcript of it. To read the record:";
  const parts = [
    drawVerdict(rollout),
    transcript ? drawTranscript(transcript) : [],
    [element("p", "hint", source), block(`rollyard show ${rollout.uri}`)],
  ];
  byId("viewer-body").replaceChildren(element("div", "", parts.flat()));
  if (!viewer.open) viewer.showModal();
  byId("viewer-body").scrollTop = 0;
  history.replaceState(null, "", `#${rollout.id}`);
}

byId("close").addEventListener("click", () => viewer.close());
viewer.addEventListener("click", (event) => event.target === viewer && viewer.close());
