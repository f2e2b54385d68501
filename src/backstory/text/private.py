"""What a person has said is not to be kept: a `<private>` span, or a whole conversation."""

import re
import shlex
from bisect import bisect
from collections.abc import Iterator

TAG = re.compile(r"<(?P<closes>/?)(?P<name>private)\s{0,9}>", re.IGNORECASE)
# A fence that is never closed runs to the end.
_CODE = re.compile(
    r"^ {0,9}(`{3,}+|~{3,}+)[^`\n]*+\n.*?(?:^ {0,9}\1|\Z)|```.{0,2000}?```|`[^`\n]*`", re.S | re.M
)
_AFTER_A_MENTION = re.compile(r"[,;>]|\(\)|[)\"'”’.](?![\w(])| (?:tag|span|element|marker)s?\b")
_BEFORE_A_TYPE = re.compile(r"(?:\w|::)$")

_QUOTATION = re.compile(
    r"\"[^\"\n]*\"|“[^“”\n]*”|(?<!\w)['‘][^'‘’\n]*['’](?!\w)"
    # Quoted mail, indented code, comments, lists and tables.
    r"|^(?: ?>| {4}|\t|[ ]{0,3}(?://|/\*|\||#+ |[-*+] |\d+[.)] ))[^\n]*",
    re.MULTILINE,
)
_PHRASE = re.compile(r"\boff[ -]the[ -]record\b")
_SENTENCE_START = re.compile(r"(?s).*(?:[.!?]\s|\n)")
_CLAUSE_START = re.compile(r".*(?:[,;(\[—–]|\s-\s|\b(?:but|and(?= \w+ this)|note:|nb:|fyi:))")
_FILLERS = (
    r"[\W_]*(?:(?:ok(?:ay)?|btw|fyi|hey|so|and|also|just|now|please|pls|actually|anyway|oh|well"
    r"|strictly|totally|completely|remember|note|from now on|from here on|by the way)\b[\W_]*)*"
)
_CONVERSATION = (
    r"(?:(?:this|our|the)(?: whole| entire)? (?:conversation|session|chat|discussion|thread)"
    r"|the rest of (?:this|the|our) (?:conversation|session|chat)|(?:all (?:of )?)?this(?: one)?"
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
_REQUEST = re.compile(
    rf"{_FILLERS}(?:(?:{_CONVERSATION}|that){_IS} |we(?:'re| are) |{_WISH}(?:go|going|stay) "
    rf"|{_WISH}(?:keep|keeping|take|treat|consider) (?:{_CONVERSATION}|it|that)(?: as)? "
    rf"|(?:i|we)(?:'d| would)? (?:want|need|like|prefer) {_CONVERSATION}(?: to be| to stay)?"
    rf"(?: kept)? ){_DEGREE}"
)
_OPENING_REQUEST = re.compile(rf"{_FILLERS}it{_IS} {_DEGREE}")
_NO_SUBJECT = re.compile(_FILLERS)
# What makes a clause into a description of some other text or of a program's behaviour.
_REPORTED = re.compile(
    r"\b(?:if(?! you (?:don't mind|can)| possible)|when(?:ever)?|unless|whether|says?|said"
    r"|saying|types?|reads?|e\.g|example)\b"
)
# Any other word makes the phrase a name, as in "off the record messaging".
_AFTER_A_REQUEST = re.compile(
    r"[*_]* *(?:[^\w \-'/=*]|- |$|(?:please|now|from|for (?:a|now|the \w+)|but|i|though|here"
    r"|ok(?:ay)?|between|because|since|by the way|thanks|and (?!on\b))\b)"
)
_HASHTAG = re.compile(
    r"^ *#off-the-record\b(?! (?:tag|channel|is|should)\b)"
    r"|(?<!\bto)(?<!\bin)(?<!\bas)(?<!\bfor)(?<!\btag)(?<!\bwith)(?<!\bchannel) #off-the-record *$",
    re.MULTILINE,
)
_REACH = 300


def without_private(text: str, *, keep_lines: bool = False, closed_only: bool = False) -> str:
    """The text without its private spans.

    A span that is never closed runs to the end, and one never opened from the start.
    `closed_only` is for a program's output, where half a pair is nobody's request.
    With `keep_lines`, what is left keeps its line numbers.
    """
    if "<" not in text or not TAG.search(text):
        return text
    kept, position = [], 0
    for start, end in sorted(_spans(text, closed_only)):
        if end > position:
            start = max(start, position)
            kept += [text[position:start], "\n" * text.count("\n", start, end) * keep_lines]
            position = end
    return "".join(kept) + text[position:]


def _spans(text: str, closed_only: bool) -> Iterator[tuple[int, int]]:
    """A tag that may be code, or a mention of the tag, counts only if it has its other half."""
    code = [edge for found in _CODE.finditer(text) for edge in found.span()]
    sure: list[int] = []
    doubtful: dict[str, list[int]] = {}
    last_start = 0
    for tag in TAG.finditer(text):
        start, name = tag.start(), tag["name"]
        in_code = bisect(code, start) % 2 == 1
        is_mention = in_code or bool(_AFTER_A_MENTION.match(text, tag.end()))
        if in_code and name == "Private":
            continue  # a type, or a JSX component
        is_type = name != "private" and bool(_BEFORE_A_TYPE.search(text[max(0, start - 2) : start]))
        if not tag["closes"]:
            (doubtful.setdefault(name, []) if is_mention or is_type else sure).append(start)
        elif opened := sure or doubtful.get(name):
            last_start = opened.pop()
            yield last_start, tag.end()
        elif not (closed_only or in_code or _is_talked_of(text, tag)):
            yield last_start, tag.end()
    if sure and not closed_only:
        yield sure[0], len(text)


def _is_talked_of(text: str, closing: re.Match[str]) -> bool:
    """Punctuation says nothing here, since it also follows the end of a span."""
    is_quoted = text[closing.start() - 1 : closing.start()] in ('"', "'", "“", "‘")
    return is_quoted or text.startswith(" tag", closing.end())


def asks_off_the_record(prompt: str) -> bool:
    """Whether the person says it of this conversation, in their own words."""
    text = prompt.lower()
    if "record" not in text:
        return False
    text = _CODE.sub("…", text.replace("\r\n", "\n").strip())
    text = _QUOTATION.sub("quotation", text).replace("’", "'")
    if _HASHTAG.search(text):
        return True
    is_contrasted = bool(re.search(r"\bon[ -]the[ -]record\b", text))
    return any(_is_request(text, found, is_contrasted) for found in _PHRASE.finditer(text))


def _is_request(text: str, phrase: re.Match[str], is_contrasted: bool) -> bool:
    before = text[max(0, phrase.start() - _REACH) : phrase.start()]
    after = text[phrase.end() : phrase.end() + _REACH]
    if before.endswith(("#", "-", "/", "=")) or not _AFTER_A_REQUEST.match(after):
        return False
    sentence = _SENTENCE_START.sub("", before, 1)
    clause = _CLAUSE_START.sub("", sentence, 1)
    lead_in = sentence.removesuffix(clause)
    if _REPORTED.search(lead_in) and not _NO_SUBJECT.fullmatch(lead_in):
        return False
    if _REQUEST.fullmatch(clause) or _OPENING_REQUEST.fullmatch(before):
        return not after.startswith("?") or bool(re.search(r"\b(?:can|could|shall) ", clause))
    if is_contrasted or not _NO_SUBJECT.fullmatch(clause):
        return False
    if _NO_SUBJECT.fullmatch(sentence):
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
