const FILE_TOOLS = ["read", "edit", "write"]
const SHELLS = ["bash", "powershell"]

export default function (pi) {
  // Why the session needs a brief. Null once it has had one.
  let start = "startup"
  // The prompt as typed, before Pi expands a skill or a template.
  let typed = ""

  const hook = async (event, ctx, fields) => {
    const { text, notice } = await runHook(event, {
      session_id: ctx.sessionManager.getSessionId(),
      transcript_path: ctx.sessionManager.getSessionFile(),
      cwd: ctx.cwd,
      ...fields,
    })
    if (notice) ctx.ui.notify(notice, "info")
    return text
  }

  const memories = async (ctx, prompt) => {
    const source = start
    start = null
    const brief = source && (await hook("SessionStart", ctx, { source }))
    const found = prompt && (await hook("UserPromptSubmit", ctx, { prompt }))
    const content = [brief, found].filter(Boolean).join("\n")
    return content ? { customType: "backstory", content, display: false } : undefined
  }

  // Pi's transcript does not say whether a person or a script gives the prompts.
  const noteMode = (ctx) => {
    const scripted = ctx.mode === "print" || ctx.mode === "json"
    const isOurs = (entry) => entry.type === "custom" && entry.customType === "backstory"
    const noted = ctx.sessionManager.getEntries().findLast(isOurs)
    if (scripted !== Boolean(noted?.data?.scripted)) pi.appendEntry("backstory", { scripted })
  }

  pi.on("session_start", ({ reason }) => {
    start = { new: "startup", reload: "resume" }[reason] ?? reason
  })
  pi.on("session_compact", () => {
    start = "compact"
  })
  // What the model was told on the branch that was left is gone.
  pi.on("session_tree", () => {
    start = "clear"
  })

  pi.on("input", async ({ text, streamingBehavior }, ctx) => {
    typed = streamingBehavior ? "" : text
    // A prompt that is given while Pi works starts no run of its own.
    const message = streamingBehavior && (await memories(ctx, text))
    if (message) pi.sendMessage(message, { deliverAs: streamingBehavior })
  })

  pi.on("before_agent_start", async ({ prompt }, ctx) => {
    noteMode(ctx)
    return { message: await memories(ctx, prompt && (typed || prompt)) }
  })

  pi.on("tool_result", async (result, ctx) => {
    const { toolName, input, content, isError } = result
    // The model does not see the result of a call that a script made.
    if (result.parentToolCallId || !(isError ? SHELLS : FILE_TOOLS).includes(toolName)) return
    const error = isError ? content.map((part) => part.text ?? "").join("\n") : ""
    const fields = { tool_name: toolName, tool_input: input, error }
    const text = await hook(isError ? "PostToolUseFailure" : "PostToolUse", ctx, fields)
    if (!text) return
    const { structuredContent } = result
    return { content: [...content, { type: "text", text }], structuredContent }
  })

  pi.on("agent_end", async (_, ctx) => {
    await hook("Stop", ctx)
  })
}
