// Loaded by OpenCode, after its config. It adds nothing to what the model sees.
import { resolve } from "node:path"

const home = resolve(import.meta.dir, "../../..")

// These variables move OpenCode's state and hide the task's config from it, and it has acted on them by now.
// The agent's commands must not inherit them, or they would miss the image's own ~/.cache and ~/.config.
function forgetStartUpVariables() {
  for (const [name, value] of Object.entries(process.env))
    if (/^(XDG|OPENCODE_TEST)_/.test(name) && value.startsWith(`${home}/`)) delete process.env[name]
  delete process.env.OPENCODE_DISABLE_PROJECT_CONFIG // it would hide AGENTS.md too
}

// OpenCode exits 1 if its session ever had an error, even an overflow that it compacted away before it finished.
function forgiveOverflows() {
  const errors = new Set()
  let main, compacted, idle
  process.on("exit", (code) => {
    if (code === 1 && compacted && idle && errors.size === 0) process.exitCode = 0
  })
  return async ({ event: { type, properties } }) => {
    if (type === "session.created") main ??= properties.info.id
    if (properties.sessionID !== main) return
    if (type === "session.error") errors.add(properties.error?.name)
    if (type === "session.compacted") compacted = errors.delete("ContextOverflowError") || compacted
    if (type === "session.status") idle = properties.status.type === "idle"
  }
}

export const rollyard = async () => {
  forgetStartUpVariables()
  return { event: forgiveOverflows() }
}
