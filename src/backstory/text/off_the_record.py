"""Whether a prompt asks for its conversation to be off the record, or only uses the phrase.

Every prompt passes through here, so the patterns are compiled only for one that has the phrase.
"""

import re
import shlex

from backstory.text.private import CODE

_QUOTATION = (
    r"(?m)\"[^\"\n]*\"|“[^“”\n]*”|(?<!\w)['‘][^'‘’\n]*['’](?!\w)"
    # Quoted mail, indented code, comments, lists and tables.
    r"|^(?: ?>| {4}|\t|[ ]{0,3}(?://|/\*|\||#+ |[-*+] |\d+[.)] ))[^\n]*"
)
_PHRASE = r"\boff[ -]the[ -]record\b"
_SENTENCE_START = r"(?s).*(?:[.!?]\s|\n)"
_CLAUSE_START = r".*(?:[,;(\[—–]|\s-\s|\b(?:but|and(?= \w+ this)|note:|nb:|fyi:))"
_FILLERS = (
    r"[\W_]*(?:(?:ok(?:ay)?|btw|fyi|hey|so|and|also|just|now|please|pls|actually|anyway|oh|well"
    r"|strictly|totally|completely|remember|note|from now on|from here on|by the way)\b[\W_]*)*"
)
_CONVERSATION = (
    r"(?:(?:this|our|the)(?: whole| entire)? (?:conversation|session|chat|discussion|thread)"
    r"|the rest of (?:this|the|our) (?:conversation|session|chat)|(?:all (?:of )?)?this(?: one)?"
    r"|(?:this|the next) (?:part|bit|info|information|message|question|prompt)"
    r"|what i (?:just )?(?:said|told you|wrote)"
    r"|everything(?: here| below| above| (?:i|we) say| in this \w+| from (?:here|now) on)?"
    r"|what follows|the following|what i(?:'m| am) about to \w+(?: you)?)"
)
_WISH = (
    r"(?:(?:let'?s|let us|(?:can|could|shall) (?:we|you|i)(?: please)?|i(?:'d| would) rather we"
    r"|(?:i|we)(?:'d| would)? (?:want|need|like|prefer|have)(?: you| us)? to"
    r"|(?:i|we)(?:'ll| will| should| must|'m| am|'re| are)) )?"
)
_IS = r"(?:'s| is| stays| remains| goes|(?: will| should| must| has to| needs to) (?:be|stay))"
_DEGREE = r"(?:(?:all|now|strictly|completely|entirely|totally|very much) )*[*_]*"
# The whole of a clause, up to the phrase.
_REQUEST = (
    rf"{_FILLERS}(?:(?:{_CONVERSATION}|that){_IS} |we(?:'re| are) |{_WISH}(?:go|going|stay) "
    rf"|{_WISH}(?:keep|keeping|take|treat|consider) (?:{_CONVERSATION}|it|that)(?: as)? "
    rf"|(?:i|we)(?:'d| would)? (?:want|need|like|prefer) {_CONVERSATION}(?: to be| to stay)?"
    rf"(?: kept)? ){_DEGREE}"
)
_OPENING_REQUEST = rf"{_FILLERS}it{_IS} {_DEGREE}"
# What makes a clause into a description of some other text or of a program's behaviour.
_REPORTED = (
    r"\b(?:if(?! you (?:don't mind|can)| possible)|when(?:ever)?|unless|whether|says?|said"
    r"|saying|types?|reads?|e\.g|example)\b"
)
# Any other word makes the phrase a name, as in "off the record messaging".
_AFTER_A_REQUEST = (
    r"[*_]* *(?:[^\w \-'/=*]|- |$|(?:please|now|from|for (?:a|now|the \w+)|but|i|though|here"
    r"|ok(?:ay)?|between|because|since|by the way|thanks|and (?!on\b))\b)"
)
_HASHTAG = (
    r"(?<!\bto )(?<!\bin )(?<!\bas )(?<!\bfor )(?<!\bthe )(?<!\ba )(?<!\bwith )(?<!\btag )"
    r"(?<!\bchannel )(?<![^\s(])#off-the-record(?![\w-]| (?:tag|channel|is|should)\b| ?\{)"
)
# What a request may have in its sentence, and what rules one out.
_PERSONAL = r"\b(?:i|me|my|we|us|our|please|keep|this)\b"
_NO_REQUEST = rf"{_REPORTED}|\b(?:not|no|never|that are|which are)\b|n't\b|\?"
_REACH = 300


def asks_off_the_record(prompt: str) -> bool:
    """Whether the person says it of this conversation, in their own words."""
    if "record" not in prompt.lower():
        return False
    text = _unquoted(prompt)
    if re.search(_HASHTAG, text):
        return True
    is_contrasted = bool(re.search(r"\bon[ -]the[ -]record\b", text))
    return any(_is_request(text, found, is_contrasted) for found in re.finditer(_PHRASE, text))


def may_ask_off_the_record(prompt: str) -> bool:
    """Also true of wording that is in doubt, for which a conversation must not be brought back."""
    sentences = re.split(r"(?<=[.!?])\s|\n", _unquoted(prompt))
    return asks_off_the_record(prompt) or any(
        re.search(_PHRASE, one) and re.search(_PERSONAL, one) and not re.search(_NO_REQUEST, one)
        for one in sentences
    )


def _unquoted(prompt: str) -> str:
    text = CODE.sub("…", prompt.lower().replace("\r\n", "\n").strip())
    return re.sub(_QUOTATION, "quotation", text).replace("’", "'")


def _is_request(text: str, phrase: re.Match[str], is_contrasted: bool) -> bool:
    before = text[max(0, phrase.start() - _REACH) : phrase.start()]
    after = text[phrase.end() : phrase.end() + _REACH]
    if before.endswith(("#", "-", "/", "=")) or not re.match(_AFTER_A_REQUEST, after):
        return False
    sentence = re.sub(_SENTENCE_START, "", before, count=1)
    clause = re.sub(_CLAUSE_START, "", sentence, count=1)
    lead_in = sentence.removesuffix(clause)
    if re.search(_REPORTED, lead_in) and not re.fullmatch(_FILLERS, lead_in):
        return False
    if re.fullmatch(_REQUEST, clause) or re.fullmatch(_OPENING_REQUEST, before):
        return not after.startswith("?") or bool(re.search(r"\b(?:can|could|shall) ", clause))
    if is_contrasted or not re.fullmatch(_FILLERS, clause):
        return False
    if re.fullmatch(_FILLERS, sentence):
        # After a colon it is a label or an item.
        is_item = before.removesuffix(sentence).rstrip().endswith(":")
        return not is_item and not after.startswith("?")
    # An aside that ends a question: "What does Dana earn, off the record?"
    is_aside = lead_in.count(",") + lead_in.count("(") == 1 and ":" not in lead_in
    return is_aside and after.lstrip(")").startswith("?")


def off_the_record_notice(thread: str | None) -> str:
    """What the person is told."""
    return (
        "Backstory has taken the conversation off the record: what it had stored is erased, and "
        "no more is read. To undo that, run "
        f"`backstory ingest transcripts --on-the-record {shlex.quote(thread or 'SESSION')}`."
    )
