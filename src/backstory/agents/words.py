"""Telling whose words are whose: the person's, the model's and the program's.

An agent files the person's answers under tool output, and its own notices under the person's name.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from backstory.agents.events import Record, inside, mapping, mappings, string, without

# What agents and the programs around them add to a prompt. Many have copied Claude Code's tags.
_ADDED = (
    "system-reminder",
    "system_reminder",
    "system-instruction",
    "system_instruction",
    "user-prompt-submit-hook",
    "session-start-hook",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "ide_diagnostics",
    "ide_opened_file",
    "ide_selection",
    "command-message",
)
_IMAGE_NOTE = re.compile(r"^\[Image: (?:source:|original) [^\n]*\]$", re.MULTILINE)
# Codex's editors and app put their open files, selection and attachments before this line.
_REQUEST = re.compile(r"## My request(?: for \w+)?:")
_WRAPPER = re.compile(r"\s*(?:# [^\n]*:\s*\n|<[\w-]+[ >]|## My request)")
_COMMENTS = re.compile(r"^# [\w ]{0,40}comments:\n(?:(?!# ).*\n)*", re.MULTILINE)
_NOT_TYPED = ("<heartbeat>", "<in-app-browser-context", "# Files mentioned by the user:")
# Open models reason before they reply, inside one of these.
_REASONING = re.compile(r"\s*<(think|thinking|thought|reasoning)>")
_AIDER_REASONING = "thinking-content-7bbeb8e1441453ad999a0bbba8a46d4b"

_QUOTED_START = re.compile(
    r"User has answered your questions: |Your questions have been answered: |The user answered: "
    r"|The user asked for more questions[^\n]{0,40} So far they answered: "
)
_QUOTED_END = re.compile(
    r"\. (?:You can now continue with|Read the answers carefully|Call AskUserQuestion again) "
)
_QUOTED_PAIR = re.compile(r'(?:\A|, )"([^"\n]{1,1000})"="')
_PREVIEW, _NOTES = " selected preview:\n", re.compile(r" (?:user )?notes: ")
_NO_ANSWER = ("Unanswered", "(notes only)", "(no option selected)")
_REFUSED_CHARACTERS = 160

# A question, and the person's answer to it.
Answers = list[tuple[str, str]]


def typed_part(prompt: str) -> str:
    prompt = without(prompt, *_ADDED)
    return _IMAGE_NOTE.sub("", prompt) if "[Image: " in prompt else prompt


def request_in(prompt: str) -> str:
    """What the person wrote, with their comments on a diff or a reply."""
    # The short heading could be the person's own.
    is_wrapped = "## My request for " in prompt or _WRAPPER.match(prompt)
    if not is_wrapped or not (heading := _REQUEST.search(prompt)):
        return "" if prompt.lstrip().startswith(_NOT_TYPED) else prompt
    context, request = prompt[: heading.start()], prompt[heading.end() :]
    notes = listed_in(context, "response-annotations")
    noted = answers_text((string(one.get("text")), string(one.get("annotation"))) for one in notes)
    parts = [*_COMMENTS.findall(context), noted, request]
    return "\n\n".join(filter(None, map(str.strip, parts)))


def listed_in(text: str, tag: str) -> list[Record]:
    """The JSON objects inside a tag."""
    with suppress(ValueError, RecursionError):
        return mappings(json.loads(inside(text, tag)))
    return []


def spoken_part(reply: str) -> str:
    """Without reasoning. A tag further on is left, since the reply may be about that tag."""
    if _AIDER_REASONING in reply:
        reply = without(reply, _AIDER_REASONING).rpartition(f"</{_AIDER_REASONING}>")[2]
    if opening := _REASONING.match(reply):
        return reply.partition(f"</{opening[1]}>")[2]
    return reply


def answers_text(answers: Iterable[tuple[str, str]]) -> str:
    """Each answer under its question, which is quoted since the words are the agent's."""
    return "\n\n".join(
        "".join(f"> {line}\n" for line in question.strip().splitlines()) + f"\n{answer.strip()}"
        for question, answer in answers
        if answer.strip()
    ).strip()


def refusal_text(call: str, reason: str) -> str:
    line = call.partition("\n")[0]
    # Cut at a space, so that no part of a secret is left for redaction to miss.
    if len(line) > _REFUSED_CHARACTERS:
        line = line[:_REFUSED_CHARACTERS].rpartition(" ")[0] + " …"
    return answers_text([(f"Refused: {line}" if line else "", reason)])


def questions_in(arguments: object) -> list[Record]:
    return mappings(mapping(arguments).get("questions"))


def explained(question: Record, answer: str) -> tuple[str, str]:
    """A chosen option's label says little without its description."""
    chosen = [
        f"{label}: {description}"
        for option in mappings(question.get("options"))
        if (label := string(option.get("label")))
        if (description := string(option.get("description")))
        if f", {label}, " in ", " + answer.partition("\n")[0] + ", "
    ]
    return "\n".join([string(question.get("question")), *chosen]), answer


def quoted_answers(arguments: object, output: str) -> Answers:
    """From `"QUESTION"="ANSWER", ...`, as Claude Code and OpenCode write it, with no escapes."""
    questions = {string(one.get("question")): one for one in questions_in(arguments)}
    if output.startswith(free := "The user responded: "):
        return [("\n".join(questions), output.removeprefix(free))]
    if not (start := _QUOTED_START.match(output)):
        return []
    ends = [found.start() for found in _QUOTED_END.finditer(output)]
    listed = output[start.end() : ends[-1] if ends else None]
    known = "|".join(re.escape(question) for question in questions if question)
    pair = re.compile(rf'(?:\A|, )"({known})"=') if known else _QUOTED_PAIR
    _, *parts = pair.split(listed)
    return [
        explained(questions.get(question, {"question": question}), _unquoted(answer))
        for question, answer in zip(parts[::2], parts[1::2], strict=True)
    ]


def _unquoted(answer: str) -> str:
    choice, *notes = _NOTES.split(answer, maxsplit=1)
    choice = choice.partition(_PREVIEW)[0].removeprefix('"').removesuffix('"').strip()
    said = dict.fromkeys(text.strip() for text in (choice, *notes))
    return "\n".join(text for text in said if text not in _NO_ANSWER)


def reason_in(output: str, refusal: re.Pattern[str]) -> str:
    """`refusal` matches the whole of a refused call's result, with the reason as its group."""
    found = refusal.fullmatch(output.strip())
    return found[1].strip() if found else ""
