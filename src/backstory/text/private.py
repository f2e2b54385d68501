"""What a person has said is not to be kept: a `<private>` span, or a whole conversation."""

import re

# In backticks a tag is being talked about, unless it has its other half.
_TAG = re.compile(r"<(?P<closes>/?)private\s{0,9}>", re.IGNORECASE)
_QUOTATION = re.compile(r"```.*?```|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|^ ?>[^\n]*", re.S | re.M)
_PHRASE = re.compile(
    r"(?:^[\W_]{0,9}|[.!?] +|#"
    r"|\b(?:(?:this|that|it|we|everything|conversation|session|chat)"
    r"(?: one)?(?: is|'s|’s| are|'re)?"
    r"|go|going|stay|stays)(?: all| strictly)? )"
    r"off[ -]the[ -]record(?= {0,9}(?:[^\w \-]|- |$|please|now|from|for|and|but|i\b))",
    re.IGNORECASE | re.MULTILINE,
)


def without_private(text: str, *, keep_lines: bool = False) -> str:
    """A span that is never closed runs to the end, and one never opened from the start.

    With `keep_lines`, what is left keeps its line numbers.
    """
    if "<" not in text or not _TAG.search(text):
        return text
    kept: list[str] = []
    position = depth = 0
    tags = [*_TAG.finditer(text)]
    last_closing = max((tag.start() for tag in tags if tag["closes"]), default=-1)
    for tag in tags:
        is_mention = text[tag.start() - 1 : tag.start()] == "`" == text[tag.end() : tag.end() + 1]
        if not tag["closes"]:
            if not depth and is_mention and tag.start() > last_closing:
                continue
            if not depth:
                kept.append(text[position : tag.start()])
                position = tag.start()
            depth += 1
        elif depth or not is_mention:
            if not depth:
                kept = ["\n" * "".join(kept).count("\n") * keep_lines]
            kept.append("\n" * text.count("\n", position, tag.end()) * keep_lines)
            depth, position = max(0, depth - 1), tag.end()
    return "".join(kept) + ("" if depth else text[position:])


def asks_off_the_record(prompt: str) -> bool:
    """It must be said of this conversation, in the person's own words, since much is erased."""
    return "record" in prompt.lower() and bool(_PHRASE.search(_QUOTATION.sub("…", prompt)))
