// One attempt's turns, and what its grader and its agent printed.

const OPEN_CHARACTERS = 1500;
const MOST_HIGHLIGHTS = 200; // in one text

let sought = null; // what the user is looking for in transcripts, as a pattern

function highlighted(text) {
  if (!sought) return text;
  const parts = text.split(sought);
  const marked = parts.slice(0, 2 * MOST_HIGHLIGHTS).map((part, index) => (index % 2 ? element("mark", "", part) : part));
  return [...marked, parts.slice(2 * MOST_HIGHLIGHTS).join("")];
}

const block = (text) => element("pre", "", highlighted(text || "(empty)"));
const muted = (text) => element("p", "muted", text);
const warnings = (lines) => lines.length > 0 && element("ul", "warnings", lines.map((line) => element("li", "", line)));

function fold(title, text, open = text.length <= OPEN_CHARACTERS) {
  const size = element("span", "muted", ` (${count(text.length)} characters)`);
  const node = element("details", "", element("summary", "", title, !open && size), block(text));
  node.open = open || Boolean(sought?.test(text));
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
  if (step.heading) return element("h3", "session", step.heading);
  if (step.note) return warnings([step.note]);
  const tokens = step.tokens && element("span", "muted", ` \u00b7 ${count(step.tokens)} tokens`);
  const folded = step.source === "system" && step.text.length > 200;
  return element(
    "article",
    step.source === "agent" ? "step by-agent" : "step",
    element("p", "eyebrow", `${step.id} \u00b7 ${step.source}`, tokens),
    step.reasoning && fold("Reasoning", step.reasoning, false),
    step.text && (folded ? fold("Text", step.text, false) : element("p", "prose", highlighted(step.text))),
    step.calls.map(drawCall),
  );
}

function drawTranscript({ steps, grader, agent, problem }, running) {
  const spoke = steps.some((step) => step.source === "agent");
  const drawn = steps.map(drawStep);
  const jumps = drawn
    .filter((node) => node.matches(".session"))
    .map((heading) => button("link", heading.textContent, () => heading.scrollIntoView()));
  return [
    !running && [element("h3", "", "Grader"), grader === null ? muted("It left no output.") : fold("grader.log", grader, true)],
    element("h3", "", "Trajectory"),
    jumps.length > 0 && element("p", "tries", element("span", "muted", "Go to"), jumps),
    problem && warnings([problem]),
    !steps.length && muted(running ? "No turn has been recorded yet." : "No turn was recorded."),
    element("div", "", drawn),
    agent && fold("agent.log", agent, !spoke),
  ];
}
