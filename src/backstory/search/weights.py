"""The fitted numbers of ranking and confidence, for each supported model.

`benchmarks/fit_ranking.py`, `fit_subject.py`, `fit_confidence.py` and `corrections.py`
refit them.
"""

from typing import NamedTuple

from backstory.embedding import models

# More than all the rest can add up to: a pasted error finds the entry that holds it.
PASTED = 2.0


class Weights(NamedTuple):
    # Of a score, in units of token match.
    score: dict[str, float]
    # For a turn of an agent's conversation, these replace those of `score` or add to them.
    turn: dict[str, float]
    # The log-odds that a question with such a hit is on the journal's subject.
    fit: dict[str, float]
    # The same for a large journal, where the answer to a vague question is often a runner-up
    # among middling hits, so what counts is whether the journal knows the subject at all.
    subject: dict[str, float]
    # The log-odds that a question on the journal's subject is answered there.
    answer: dict[str, float]
    # How quickly a hit's part in the answer falls with its score, and with its own evidence.
    share: dict[str, float]
    # Above 0, a later turn is marked as having revisited a hit.
    revision: dict[str, float]


ENGLISH = Weights(
    score={
        # An entry's own text, fitted on commit messages.
        "token_match": 1.0,
        "opening": 0.292,
        "cosine": 0.193,
        "keyword": 0.113,
        "literal": 0.029,
        "length": -0.061,
        # Who, when and what was said around it, fitted on conversations.
        "author": 0.145,
        "date": 0.326,
        "nearby_turns": 0.629,
        "answers_question": 0.503,
        "small_talk": -0.096,
        # Tie-breakers, set by hand: together they move a score less than a fair answer leads by.
        "recency": 0.02,
        "importance": 0.02,
        "affinity": 0.04,
        # About what context adds to any turn by chance, so that turns do not push notes aside.
        "in_thread": -0.1,
        # Equal to `length`, which was fitted on longer entries and would favour these too much.
        "one_liner": -0.061,
        "verbatim": PASTED,
    },
    turn={
        "token_match": 0.754,
        "cosine": 0.271,
        "keyword": 0.407,
        "narration": -0.284,
        "prompt": -0.038,
        "delegated": -0.199,
        "exchange_match": 0.285,
        "best_of_session": 0.541,
        "overtaken": -0.042,
        # These two do not apply to turns.
        "opening": 0.0,
        "length": 0.0,
    },
    fit={
        "constant": -7.02,
        "token_match": 17.4,
        "cosine": 17.54,
        "coverage": 1.38,
        "nearby_turns": 9.63,
        # How far it stands above the crowd.
        "lead": 4.91,
        # The longer the entry and the more entries, the better the best match is by chance alone.
        "length": -0.4,
        "journal_size": -0.93,
        "query_brevity": 2.38,
        # Words that a large journal has never seen mark another subject.
        "unknown_words": -0.86,
    },
    subject={
        "constant": -7.57,
        "journal_size": -2.29,
        # How many entries use the query's words.
        "familiarity": 2.65,
        # Token match against all candidates at once.
        "pooled_token_match": 13.63,
        "best_cosine": 15.17,
        "best_lead": 7.26,
    },
    answer={
        "constant": 1.07,
        "lost_word": -55.2,
        # A rare word in common lifts the cosine, whether or not the entry answers.
        "held_words": -2.91,
        "cosine": 11.0,
        "missing_name": -1.11,
        "length": -0.8,
        "crowd_match": -4.59,
        "above_chance": 3.82,
        # Set by hand: a hit far down the list does not vouch for the question.
        "behind": -10.0,
    },
    share={"behind": -20.0, "doubt": -0.2},
    revision={"constant": -1.8, "behind": -6.57, "asked_again": 2.73, "change": 3.07},
)
# Fitted on commits and notes. Turns keep their weights, for want of labels in other languages.
MULTILINGUAL = ENGLISH._replace(
    score=ENGLISH.score
    | {
        "token_match": 0.474,
        "opening": 0.091,
        "cosine": 0.378,
        "keyword": 0.548,
        "literal": 0.004,
        "length": -0.044,
        # Here `length` was fitted on one-line commits too.
        "one_liner": 0.0,
    },
    fit=ENGLISH.fit
    | {
        "constant": -2.66,
        "token_match": 6.8,
        "cosine": 16.94,
        "coverage": 5.69,
        "lead": 0.86,
        "length": -1.84,
        "journal_size": -0.88,
        "query_brevity": -3.72,
        "unknown_words": -0.36,
    },
    subject={
        "constant": -3.75,
        "journal_size": -2.08,
        "familiarity": 0.48,
        "pooled_token_match": 9.99,
        "best_cosine": 26.25,
        "best_lead": -3.03,
    },
    answer=ENGLISH.answer
    | {
        "constant": -0.24,
        "lost_word": -34.0,
        "held_words": -1.99,
        "cosine": 7.64,
        "missing_name": -0.92,
        "length": -0.5,
        "crowd_match": -4.99,
        "above_chance": 2.71,
    },
    share={"behind": -20.0, "doubt": -0.45},
)


def weights_of(model: models.ModelRecord) -> Weights:
    return MULTILINGUAL if model.name == models.MULTILINGUAL.name else ENGLISH
