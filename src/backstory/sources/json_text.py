"""JSON parsed within bounds, with errors that say what is wrong."""

import json
import re
from typing import Any, NoReturn

from backstory import limits
from backstory.errors import InvalidInput
from backstory.limits import too_deep
from backstory.sources.files import check_utf8

STRING = r'"(?:[^"\\]++|\\.)*+"'


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


# Not strict, so that a typed tab inside a string is a tab.
_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, strict=False)


def parse_json(text: str) -> Any:
    check_utf8(text)
    if len(text) > limits.ROW_VALUES and _values_in(text) > limits.ROW_VALUES:
        raise InvalidInput(
            f"The entry holds more than {limits.ROW_VALUES:,} values.", "Split it into several."
        )
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except ValueError as error:
        cause = str(error).partition(":")[0]
    raise InvalidInput(f"Not valid JSON ({cause}).", 'Write each entry as {"content": "..."}.')


def _values_in(text: str) -> int:
    # The closing quote is optional, or each quote in an unclosed string would start a new scan.
    structure = re.sub(f"{STRING}?", "", text, count=limits.ROW_VALUES, flags=re.DOTALL)
    return sum(map(structure.count, ",[{"))
