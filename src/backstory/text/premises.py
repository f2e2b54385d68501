"""What a question takes for granted: "why did we remove it?" says that it was removed."""

import re

# For each kind of change: how a question names it, and what a text that tells of one may say.
_CHANGES = (
    (
        r"""remov|drop|delet|revert|abandon|disabl|deprecat|retir|ditch|scrap|stop
            |(?:get|got)\ rid|roll(?:ed)?\ back|turn(?:ed)?\ off|(?:mov|switch)\w*\ (?:away|off)""",
        r"""replac|migrat|mov|switch|instead|rather|no\ (?:longer|more)|any\ ?more|off\b|gone|skip
            |undo|reject|unused|obsolete|kill|strip|prun|supersed|favou?r|away
            |(?:do\ not|don['’]t)""",
    ),
    (
        r"rais|increas|bump",
        r"up\b|more|higher|larger|bigger|longer|doubl|grow|extend|from\ \S+\ to",
    ),
    (r"lower|decreas|reduc", r"down|less|fewer|smaller|shorter|halv|cut|shr[iau]nk|from\ \S+\ to"),
)
_ASKS_OF_THE_PAST = r"\b(?:why|when|who)\b(?:\ (?:did|was|were|ha(?:s|ve|d))(?:\ \S+){1,6}?)?"


def premise_of(question: str) -> re.Pattern[str] | None:
    """What a text must hold to bear out the change that a question asks about. English only."""
    for named, told in _CHANGES:
        if re.search(rf"{_ASKS_OF_THE_PAST}\ (?:{named})", question, re.IGNORECASE | re.VERBOSE):
            return re.compile(rf"\b(?:{named}|{told})", re.IGNORECASE | re.VERBOSE)
    return None
