"""Secrets known by a name: the value that it is given, or else a generated one close to it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from backstory.text.secret_values import (
    CUES,
    FOREIGN_PASSWORD,
    KEY_IN_PROSE,
    LOGGING_IN,
    Meaning,
    Secret,
    Strength,
    is_code,
    is_digest,
    is_placeholder,
    is_word,
    looks_chosen,
    looks_generated,
    meaning_of,
    names_something_else,
    wordiness,
)

_LOGIN = Meaning("password", Strength.LIKELY)
_LONGEST_NAME = 60
_NAME = re.compile(rf"[\w-]{{0,{_LONGEST_NAME}}}", re.ASCII)
_QUOTE = r"\\?[\"']"
# What stands between a name and its value, in the syntaxes that hold settings.
_BINDING = re.compile(
    # A pair: <key>N</key><string>, key="N" value=, {"Name": "N", "Value":, name: N ⏎ value:
    rf"(?P<pair>(?:{_QUOTE})?(?:</\w+>\s*<\w+>|,?(?:\s|\\n){{1,40}}(?:{_QUOTE})?\w*[Vv]alue"
    rf"(?:{_QUOTE})? ?[:=] ?))"
    # Or two arguments: define('N', 'v'), getenv("N", "v")
    r"|(?P<argument>[\"'], ?(?=[\"'][^\n]{1,300}[\"'] ?\)))"
    r"|(?P<element>\"?>(?=[^\n]{1,300}</))"
    rf"|(?:{_QUOTE}|`|\*\*)?(?:\[\d*\]|\])?(?P<type>:? [&\w.\[\]?|]{{2,30}}(?= = ))?"
    r"(?P<sign>[ \t]{0,40}(?::=|\?=|=>|<-|=|:-|:|：)(?:\*\*(?= ))?[ \t]{0,40})"
    # YAML's tags, anchors and blocks, and a value that has the next line to itself.
    r"(?:!!\w+ |&\w+ |[|>][-+]?\r?\n[ \t]+|\r?\n[ \t]+(?=\S{8,300}+(?<!:)(?![^\r\n])))?"
    r"|(?P<space>[ \t]{1,40}(?:(?:is|was|to|BY|by|AS) )?)"
)
_QUOTED = re.compile(
    r"[bNrEu@]?(?:(?P<long>\"{3}|'{3})\s*(?P<lines>[^\"']{1,9000}?)\s*(?P=long)"
    r"|\\(?P<escaped>[\"'])(?P<inner>(?:(?!\\(?P=escaped))[^\n]){1,9000}+)\\(?P=escaped)"
    # A quote that is escaped or doubled, or that has more of the value after it, does not end it.
    r"|(?P<quote>[\"'`])(?P<plain>(?:\\[^\n]|(?P=quote){2}|(?!(?P=quote))[^\n]"
    r"|(?P=quote)(?=[^\s,:;)\]}>\\.+/][^\s,]{0,60}(?P=quote)(?!\S))){1,9000}+)(?P=quote)"
    r"|(?P<again>[\"'`])(?P<simple>(?:(?!(?P=again))[^\n]){1,9000}+)(?P=again)"
    r"|[“‘](?P<curly>[^\n”’]{1,300})[”’])"
)
# The shell puts a command's output or a variable here.
_EXPANSION = re.compile(
    r"\$(?:\((?:[a-z./<][\w./-]*|\$\w+)[\s)]|\{[A-Za-z_]\w*[}:#%/\[])|`[a-z]+ [+/-]"
)
_WORD = re.compile(r"(?:[a-z]{4} ){3}[a-z]{4}(?![^\r\n])|(?:[!-~](?<!\\n)){1,9000}+")
_NEXT_FIELD = re.compile(r"[&;,](?:amp;)?(?P<name>[A-Za-z][\w.-]*)=|[\"'`]\\?[,:;)\]}]|</")
_REST_OF_LINE = re.compile(r"[a-z]{2,}(?: [a-z]{2,}){2,23}(?![^\r\n])")
_SETTER = re.compile(r"\b(?:ENV|ARG|define|set|setx|setenv|set -\w+) $")
_CALL = re.compile(r"(?:(?P<setter>\b(?:put|[Ss]et)(?:[A-Z]\w*)?)|\w)\( ?[\"'][\w.]*$")
_ANOTHER_NAME = re.compile(r"[\"'], ?[\"'][A-Z_\d]+[\"']")
_SENTENCE = re.compile(r"\b(?:the|an?|of|to|for|is|in|if|or|and|with|pass\w*)\b")
_CLOSING = ".,;:)]}>\"'`\\*"
# Between a name and its value in a sentence: "password for staging is now …".
_STATED = re.compile(
    r"(?: (?:for|of|to|on|in|at)(?: [\w'.@-]{1,30}){1,4}?)?"
    r"(?P<verb>(?: is| are| was| to|'s| (?:should|will) be)(?: now| still)?:?|:| =) | "
)
_MADE_UP = re.compile(r"(?=.*\d)[A-Za-z][A-Za-z\d@$!#%&*]{5,}")
_USER_AND_PASSWORD = re.compile(r"[\w.@-]{1,40} / ((?=\S{1,60}\d)[A-Za-z][\w@$!#%&*]{5,})")
_PASSPHRASE = re.compile(r"[a-z]{3,}(?:-[a-z]{3,}){2,}(?<!ed)")

# How far from a name a generated value is still taken for its value.
_REACH = 120
_LINES_OF_REACH = 3
_CLOSE_WORDS = 3
_SAME_CLAUSE = 5
_MIXED = re.compile(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z]|[a-z][A-Z]\W")
_PART = re.compile(r"(?<!\w\w)[\"'`]|(?<![^\s(,\[|>])[^\s\"'`]")
_LABEL = re.compile(r"(?P<name>[A-Za-z][\w.-]*)[\\\"']*[ ]?[:=] ?[\\\"']*$")
_OWN_LABEL = re.compile(r"(?P<name>-{0,2}[A-Za-z_][\w.-]{2,})[=:(]")
_ITS_VALUE = re.compile(r"(?:value|default|--body|--data|--secret-string)[\"']? ?[:= ] ?[\"']?$")
_ANY_VALUE = re.compile(r".*(?:value|default|data|body|text|string|content|literal)", re.I)


class Value(NamedTuple):
    start: int
    end: int
    text: str
    is_quoted: bool


def named_secrets(text: str, lower: str) -> Iterator[Secret]:
    """`lower` is the text in lower case, character for character."""
    starts = []
    for cue, follows in CUES.items():
        at = lower.find(cue)
        while at >= 0:
            if follows.match(lower, at + len(cue)):
                starts.append(at)
            at = lower.find(cue, at + 1)
    end = 0
    for at in sorted(starts):
        if at < end:
            continue
        behind = _NAME.match(text[max(0, at - _LONGEST_NAME) : at][::-1])
        ahead = _NAME.match(text, at)
        start, end = at - (behind.end() if behind else 0), ahead.end() if ahead else at
        # The `n` of an escaped line end is no part of the name.
        start += text[start - 1 : start + 1] == "\\n"
        meaning = meaning_of(name := text[start:end])
        if name.lower() == "key" and KEY_IN_PROSE.search(lower, max(0, start - 14), start):
            meaning = Meaning("api_key", Strength.LIKELY)
        if meaning and (secret := _secret_of(text, start, end, meaning)):
            end = max(end, secret.end)
            yield secret
    for cue in LOGGING_IN:
        at = lower.find(cue)
        while at >= 0:
            value = _nearby(text, at, at + len(cue) - 1, _LOGIN)
            if value and (value.is_quoted or not cue.endswith("(")):
                yield Secret(value.start, value.end, _LOGIN.kind, min(at, value.start))
            at = lower.find(cue, at + 1)
    if not text.isascii():
        for word in FOREIGN_PASSWORD.finditer(text):
            if secret := _secret_of(text, *word.span(), _LOGIN):
                yield secret


def _secret_of(text: str, start: int, end: int, meaning: Meaning) -> Secret | None:
    binding = _BINDING.match(text, end)
    if binding and binding["space"] and meaning.strength == Strength.DOUBTFUL:
        binding = binding if text[start:end].isupper() or text.startswith("--", start) else None
    if binding and binding["argument"] and not _is_first_argument(text, start, end):
        binding = None
    value = binding and value_at(text, binding.end(), binding["element"] or binding["pair"])
    if binding and value:
        value = _whole(text, start, binding, value, meaning)
        if _is_secret(text, start, binding, value, meaning):
            return Secret(value.start, value.end, meaning.kind, start)
    if value := _stated(text, start, end, meaning):
        return Secret(value.start, value.end, meaning.kind, start)
    is_verb = text[start:end].lower() == "pass"
    if (
        meaning.strength > Strength.DOUBTFUL
        and not is_verb
        and (value := _nearby(text, start, end, meaning))
    ):
        return Secret(value.start, value.end, meaning.kind, min(start, value.start))
    return None


def _stated(text: str, start: int, end: int, meaning: Meaning) -> Value | None:
    """The value that a sentence gives to a password or a key."""
    name, link = text[start:end].lower(), _STATED.match(text, end)
    if not link or not name.isalpha() or not (value := value_at(text, link.end())):
        return None
    given, verb = value.text, link["verb"] or ""
    if is_placeholder(given) or is_code(given) or (name == "pass" and verb != ":"):
        return None
    if name.startswith("cred") and (login := _USER_AND_PASSWORD.match(text, link.end())):
        return Value(*login.span(1), login[1], is_quoted=False)
    if meaning.kind != "password":
        qualifier = text[max(0, start - _LONGEST_NAME) : start].rpartition("\n")[2].split()[-1:]
        is_secret = name.rstrip("s") in ("key", "secret", "token") and verb != " to"
        is_secret = is_secret and bool(qualifier) and not names_something_else(f"{qualifier}_key")
        # With no verb, forty digits are more likely a commit.
        is_secret = is_secret and (bool(verb) or len(given) != 40)
        return value if is_secret and given.isalnum() and looks_generated(given, 24) else None
    is_quoted = value.is_quoted and text[value.start - 1] != "`" and len(given) >= 6
    is_said = is_quoted and verb.endswith((" is", " was")) and not _SENTENCE.search(given)
    is_phrase = verb and _PASSPHRASE.fullmatch(given) and not _SENTENCE.search(given)
    return value if is_said or is_phrase or _MADE_UP.fullmatch(given) else None


def _is_first_argument(text: str, start: int, end: int) -> bool:
    """And a setting's name, in a call that is not given a list of them."""
    call = _CALL.search(text, max(0, start - _LONGEST_NAME), start)
    is_setting = call and (call["setter"] or text[start:end].isupper())
    return bool(is_setting) and not _ANOTHER_NAME.match(text, end)


def value_at(text: str, start: int, markup: str | None = None) -> Value | None:
    """A quoted value to its closing quote, or a bare one to the next space or field."""
    if _EXPANSION.match(text, start + text.startswith('"', start)):
        return None
    if quoted := _QUOTED.match(text, start):
        part = next(name for name in ("lines", "inner", "plain", "simple", "curly") if quoted[name])
        return Value(*quoted.span(part), quoted[part], is_quoted=True)
    if markup and markup.endswith(">"):
        end = text.find("</", start, start + 9000)
        value = text[start:end].removeprefix("<![CDATA[").removesuffix("]]>") if end > 0 else ""
        start = text.find(value, start)
        return Value(start, start + len(value), value, is_quoted=True) if value else None
    start += text.startswith(("'", '"'), start)
    if not (word := _WORD.match(text, start)):
        return None
    value = word[0]
    for field in _NEXT_FIELD.finditer(value, 1):
        name = field["name"]
        if _is_field_name(name, value) if name else _is_outside(value[field.end() :]):
            value = value[: field.start()]
            break
    value = value.rstrip(_CLOSING)
    return Value(start, start + len(value), value, is_quoted=False) if value else None


def _is_field_name(name: str, value: str) -> bool:
    """Generated passwords have `&` and `=` too, but among other symbols and not around words."""
    has_symbols = len(set(re.findall(r"[!#$^*()@{}<>|]", value))) > 2
    return wordiness(name) > 0.6 and not (has_symbols and len(name) < 7)


def _is_outside(rest: str) -> bool:
    return wordiness(rest) > 0.5 or not looks_generated(rest) or bool(re.search("[\"']", rest))


def _whole(text: str, start: int, binding: re.Match[str], value: Value, meaning: Meaning) -> Value:
    """A line that is one setting has no punctuation around its value, and may have spaces in it."""
    if (
        value.is_quoted
        or not binding["sign"]
        or text[text.rfind("\n", 0, start) + 1 : start].strip()
    ):
        return value
    end = value.end
    if meaning.kind == "password" and (words := _REST_OF_LINE.match(text, value.start)):
        is_phrase = "phrase" in text[start : binding.start()].lower() or text[start].isupper()
        if (is_phrase or text.endswith("  ", 0, start)) and not _SENTENCE.search(words[0]):
            return Value(*words.span(), words[0], is_quoted=True)
    elif binding["sign"] == "=" and text[start : binding.start()].isupper():
        word = _WORD.match(text, value.start)
        if word and looks_generated(value.text) and not text[end : word.end()].strip(".,:)]}>*"):
            end = word.end()
    return Value(value.start, end, text[value.start : end], is_quoted=False)


def _is_secret(
    text: str, start: int, binding: re.Match[str], value: Value, meaning: Meaning
) -> bool:
    name, given, (kind, strength) = text[start : binding.start()], value.text, meaning
    is_variable = name.isupper() or name.startswith("--")
    if binding["space"] and not name.startswith("--"):
        is_statement = is_variable and (
            value.is_quoted or _SETTER.search(text[max(0, start - 12) : start])
        )
        if not is_statement:
            return strength > Strength.DOUBTFUL and _stands_out(given, kind, words_away=0)
    if is_placeholder(given) or (not value.is_quoted and _is_expression(given, is_variable)):
        return False
    if strength == Strength.DOUBTFUL:
        is_plain = name.isalpha() and not is_variable and text[start - 1 : start] not in ("?", "&")
        return looks_generated(given, 16) and not (
            is_plain and is_digest(given) and kind != "secret"
        )
    if looks_generated(given, 8 if value.is_quoted or is_variable or kind == "password" else 12):
        return True
    if kind == "password" and looks_chosen(given) and strength == Strength.SURE:
        return True
    ends_line = text[value.end : value.end + 1] in "\r\n"
    sign = binding["sign"] or ""
    # In a shell or config file a bare word is a value; elsewhere it is likely to be code or prose.
    is_setting = is_variable and "_" in name[1:] + "_" * (strength == Strength.SURE)
    is_setting = is_setting and (sign == "=" or (ends_line and sign in (": ", "")))
    if kind != "password":
        if value.is_quoted and strength == Strength.SURE:
            is_phrase = _REST_OF_LINE.fullmatch(given) and not _SENTENCE.search(given)
            is_word_like = not re.search(r"[ /]", given) and not given.isupper()
            return len(given) >= 12 and bool(is_word_like or (is_phrase and "=" in sign))
        return is_setting and len(given) >= 8 and not given.isdigit()
    if strength < Strength.SURE and not (is_setting and name.endswith(("PASS", "PW", "PWD"))):
        is_phrase = value.is_quoted and given.count("-") > 2
        return is_phrase or looks_chosen(given, surely=not value.is_quoted)
    if value.is_quoted:
        # A label or a prompt, or the gap between two strings, as in `"password: " + name + "."`.
        is_wording = " " in given and ("pass" in given.lower() or not given[0].isalnum())
        return len(given) >= 4 and not is_wording and given.isascii() | (" " not in given)
    # As in a connection string, or nested in YAML; not a keyword argument.
    is_field = (sign == "=" and not text.startswith((",", ")"), value.end)) or (
        ends_line and text.endswith("  ", 0, start) and sign == ": " and given.islower()
    )
    return len(given) >= 4 if is_setting else len(given) >= 6 and is_field


def _is_expression(value: str, is_variable: bool) -> bool:
    """An upper-case variable's value may be words joined by `_`, and is no name of another."""
    return is_code(value) and not (is_variable and re.fullmatch(r"[a-z\d_]+", value))


def _stands_out(value: str, kind: str, words_away: int) -> bool:
    """Whether it would be taken for a secret with no more than a name somewhere near it."""
    if (
        kind == "password"
        and not words_away
        and re.fullmatch(r"[a-z]{3,}(?:-[a-z]{3,}){3,}", value)
    ):
        return True
    if not _MIXED.search(value) or is_placeholder(value) or is_code(value) or "://" in value:
        return False
    if is_digest(value := value.lstrip("([")):
        # Commits are mentioned near anything.
        return len(value) >= 20 and words_away <= (0 if len(value) == 40 else _CLOSE_WORDS)
    if " " in value and wordiness(value) > 0.3:
        return False
    may_be_login = kind == "secret" and not re.fullmatch(r"[A-Za-z]+\d{1,3}", value)
    if (kind == "password" or may_be_login) and looks_chosen(value, surely=True):
        return True
    has_cases = not value.islower() and not value.isupper()
    shortest = 16 if has_cases or not words_away else 20
    if kind == "password" and (has_cases or (value.isalnum() and words_away <= _SAME_CLAUSE)):
        shortest = 10
    return looks_generated(value, shortest) and not _holds_digest(value)


def _holds_digest(value: str) -> bool:
    """As in `build-3f9a1c77` or `sha256:9f86…`."""
    parts = re.split(r"[-_./:=@#]+", value)
    return len(parts) > 1 and all(is_digest(p) or len(p) < 3 or wordiness(p) > 0.4 for p in parts)


def _nearby(text: str, start: int, end: int, meaning: Meaning) -> Value | None:
    """In a call, a table, a sentence or a syntax that has no rule of its own."""
    first = max(start - _REACH, text.rfind("\n", max(0, start - _REACH), start) + 1)
    lines = text[end : end + _REACH].split("\n", _LINES_OF_REACH)
    last = end + len("\n".join(lines[:_LINES_OF_REACH]))
    for low, high in ((end, last), (first, start)):
        if not _MIXED.search(text, low, high):
            continue
        for value in _values_between(text, low, high, start):
            between = text[end : value.start]
            is_beside = low == end and "\n" not in between.strip(" :=\r\n\t\"'`(")
            words_away = len(re.findall(r"\w+", between)) if is_beside else _REACH
            if low == end and _ITS_VALUE.search(between):
                words_away = 0
            if _stands_out(value.text, meaning.kind, words_away):
                return value
    return None


def _values_between(text: str, low: int, high: int, name_start: int) -> Iterator[Value]:
    """Apart from those that are given to some other name."""
    while part := _PART.search(text, low, high):
        low = part.end()
        start = part.start()
        if (own := _OWN_LABEL.match(text, start)) and wordiness(own["name"]) > 0.6:
            start = own.end()
        label = _LABEL.search(text, max(0, start - _LONGEST_NAME), start)
        if label and label.start() != name_start and not _may_name_it(label["name"]):
            low = max(low, start + 1)
        elif value := value_at(text, start):
            yield value
            if value.is_quoted and " " not in value.text:
                low = value.end + 1


def _may_name_it(label: str) -> bool:
    if names_something_else(label):
        return False
    return bool(_ANY_VALUE.fullmatch(label) or meaning_of(label)) or is_word(label)
