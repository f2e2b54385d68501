// Cline gives a plugin's hook three seconds.
const WAIT_MILLISECONDS = 2700
const FILE_TOOLS = ["read_files", "editor", "apply_patch"]

// The memories that one agent or subagent is given. Cline does not keep what is added to a request.
class Memories {
  // The hooks run one after another.
  running = Promise.resolve()
  answers = []
  // By the id of the message that each follows.
  given = new Map()
  seen = new Set()

  constructor(ids) {
    this.ids = ids
    this.brief()
  }

  brief() {
    this.given.clear()
    this.start(this.ids.agent_id ? "SubagentStart" : "SessionStart", { source: "clear" })
  }

  start(event, fields) {
    this.running = this.running.then(async () => {
      const { text } = await runHook(event, { ...this.ids, ...fields })
      if (text && event !== "Stop") this.answers.push(text)
    })
  }

  // An answer that comes too late goes with the next request.
  async wait() {
    let timer
    const late = new Promise((resolve) => (timer = setTimeout(resolve, WAIT_MILLISECONDS)))
    await Promise.race([this.running, late])
    clearTimeout(timer)
  }

  async addTo(messages) {
    const present = new Set(messages.map((message) => message.id))
    const isCompacted = [...this.given.keys()].some((id) => !present.has(id))
    if (isCompacted) this.brief()
    const replied = messages.findLastIndex((message) => message.role === "assistant")
    for (const message of messages.slice(replied + 1)) {
      if (!this.seen.has(message.id)) this.lookUp(message, messages[replied]?.content ?? [])
      this.seen.add(message.id)
    }
    await this.wait()
    const last = messages.at(-1).id
    const texts = [this.given.get(last), ...this.answers.splice(0)].filter(Boolean)
    if (texts.length) this.given.set(last, texts.join("\n"))
    return messages.flatMap((message) => {
      const { id, createdAt } = message
      const content = [{ type: "text", text: this.given.get(id) }]
      const memory = { id: `${id}_memory`, role: "user", content, createdAt }
      return this.given.has(id) ? [message, memory] : [message]
    })
  }

  lookUp({ role, content, metadata }, calls) {
    const prompt = content.map((part) => part.text ?? "").join("\n")
    if (role === "user" && !metadata?.displayRole && prompt.trim()) {
      this.start("UserPromptSubmit", { prompt })
    }
    for (const { type, toolCallId, toolName: tool_name, output } of content) {
      const failed = type === "tool-result" && [output].flat().find((one) => one?.success === false)
      if (tool_name === "run_commands" && failed) {
        const error = failed.result || failed.error
        this.start("PostToolUseFailure", { tool_name, tool_input: { command: failed.query }, error })
      } else if (FILE_TOOLS.includes(tool_name) && !failed) {
        const tool_input = calls.find((call) => call.toolCallId === toolCallId)?.input
        this.start("PostToolUse", { tool_name, tool_input })
      }
    }
  }
}

let session = {}
const agents = new Map()

const memoriesOf = ({ agentId, parentAgentId }) => {
  const agent_id = parentAgentId ? agentId : undefined
  if (!agents.has(agent_id)) agents.set(agent_id, new Memories({ ...session, agent_id }))
  return agents.get(agent_id)
}

export default {
  name: "backstory",
  manifest: { capabilities: ["hooks"] },
  setup(_, context) {
    const cwd = context.cwd ?? context.workspaceInfo?.rootPath
    session = { session_id: context.session?.sessionId, cwd }
    agents.clear()
  },
  hooks: {
    beforeRun: ({ snapshot }) => memoriesOf(snapshot).wait(),
    beforeModel: async ({ snapshot, request }) => ({
      messages: await memoriesOf(snapshot).addTo(request.messages),
    }),
    afterRun: async ({ snapshot }) => {
      if (snapshot.parentAgentId) return
      memoriesOf(snapshot).start("Stop")
      await memoriesOf(snapshot).wait()
    },
  },
}
