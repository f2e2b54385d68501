const WATCHED_TOOLS = ["bash", "read", "edit", "write", "apply_patch"]

export const Backstory = async ({ directory }) => {
  const parents = new Map()
  // Why each session needs a brief. Null once it has had one.
  const starts = new Map()

  const hook = async (event, session, fields) => {
    const parent = parents.get(session)
    const ids = { session_id: parent ?? session, agent_id: parent && session }
    return (await runHook(event, { cwd: directory, ...ids, ...fields })).text
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const said = []
      if (starts.get(sessionID) !== null) {
        const source = starts.get(sessionID) ?? "resume"
        starts.set(sessionID, null)
        const event = parents.has(sessionID) ? "SubagentStart" : "SessionStart"
        said.push(await hook(event, sessionID, { source }))
      }
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      const prompt = typed.map((part) => part.text).join("\n")
      said.push(await hook("UserPromptSubmit", sessionID, { prompt }))
      const text = said.filter(Boolean).join("\n")
      if (text && parts.length) {
        // Parts are ordered by id. A synthetic one goes to the model and is not shown.
        const id = `${parts.at(-1).id}m`
        parts.push({ id, sessionID, messageID: message.id, type: "text", synthetic: true, text })
      }
    },

    "tool.execute.after": async ({ tool, args, sessionID }, result) => {
      const failed = Boolean(result?.metadata?.exit)
      if (!WATCHED_TOOLS.includes(tool) || (tool === "bash" && !failed)) return
      const fields = { tool_name: tool, tool_input: args, error: failed ? result.output : "" }
      const text = await hook(failed ? "PostToolUseFailure" : "PostToolUse", sessionID, fields)
      if (text) result.output += `\n\n${text}`
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.created") {
        starts.set(properties.info.id, "startup")
        if (properties.info.parentID) parents.set(properties.info.id, properties.info.parentID)
      }
      if (type === "session.compacted") starts.set(properties.sessionID, "compact")
      if (type === "session.idle") await hook("Stop", properties.sessionID)
    },
  }
}
