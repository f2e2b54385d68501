"""How much of a language model's context a text takes, without the model's tokenizer."""

import re

_PIECE = re.compile(r"[A-Za-z]{1,7}|\d{1,3}|[^ ]")


def estimate_tokens(text: str) -> int:
    """On the high side: tokenizers average four characters of prose, and fewer of anything else."""
    return max(len(_PIECE.findall(text)), -(-len(text.encode(errors="replace")) // 4))
