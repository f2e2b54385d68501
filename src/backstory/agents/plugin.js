// Written by `backstory install`, which replaces it. It calls Backstory's hooks at the agent's events.
import { execFile } from "node:child_process"

const launch = LAUNCH

// Gives `text` for the model, and `notice` for the person. Never rejects: it must not fail the agent.
const runHook = (event, payload) =>
  new Promise((resolve) => {
    const [program, ...before] = launch.program
    const options = { env: { ...process.env, ...launch.env }, timeout: launch.seconds * 1000 }
    execFile(program, [...before, "hook", event, ...launch.options], options, (_, output) => {
      try {
        const { hookSpecificOutput, systemMessage } = JSON.parse(output)
        resolve({ text: hookSpecificOutput?.additionalContext, notice: systemMessage })
      } catch {
        resolve({})
      }
    })
      .stdin.on("error", () => {})
      .end(JSON.stringify({ agent: launch.agent, hook_event_name: event, ...payload }))
  }).catch(() => ({}))
