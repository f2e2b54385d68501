"""What, if anything, a prompt or a command's output gives to look up."""

import re

from backstory.agents.hook_events import HookInput, Moment
from backstory.text.errors import error_lines
from backstory.text.prompts import READ_CHARACTERS, both_ends, own_words, query_of

_RESUMING = re.compile(
    r"""\bwhere\ (?:did\ |had\ )?(?:we|i|you)\ (?:(?:had\ )?(?:left|leave)\ (?:off|it|things)
                                               |stop(?:ped)?\b|(?:got|get)\ to\b)
      | \bwhere\ (?:were\ we|was\ i)\W*$
      | \bwhat\ (?:were\ we|was\ i)\ (?:working\ on|doing)\b
      | \b(?:continue|resume|pick\ up)\ (?:from\ |with\ )?(?:the\ |our\ )?
        (?:yesterday|(?:last|previous)\ (?:time|session|conversation))""",
    re.IGNORECASE | re.VERBOSE,
)
# A longer prompt has a subject of its own.
_RESUMING_WORDS = 16
# What agents add to a command's output.
_EXIT_STATUS = re.compile(
    r"^\W*(?:error: )?exit (?:code|status):? -?\d+\W*$", re.IGNORECASE | re.MULTILINE
)
_LAST_LINES = 8


def has_subject(prompt: str) -> bool:
    text = own_words(prompt)
    return asks_to_resume(text) or query_of(text) is not None


def asks_to_resume(text: str) -> bool:
    return len(text.split()) <= _RESUMING_WORDS and bool(_RESUMING.search(text))


def pasted_error(text: str) -> str:
    return text if any(line.is_evident for line in error_lines(text)) else ""


def error_of(given: HookInput) -> str:
    """Where the agent gives no exit status, output must end in an error to count as one."""
    output = _EXIT_STATUS.sub("", both_ends(given.output, READ_CHARACTERS)).strip()
    if given.moment is Moment.TOOL_FAILED:
        return output if error_lines(output) else ""
    return output if pasted_error("\n".join(output.splitlines()[-_LAST_LINES:])) else ""


def gist_of(error: str) -> str:
    """The same for every run that fails in the same way."""
    return " ".join(word.text for line in error_lines(error) for word in line.words)
