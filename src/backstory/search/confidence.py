"""How far a hit can be trusted, judged on its own evidence, and whether anything fits at all."""

import math

import numpy as np

from backstory.embedding.embedder import Floats
from backstory.search import ranking
from backstory.search.corpus import Corpus
from backstory.search.pool import FROM_VECTORS, Weighed
from backstory.search.question import Question
from backstory.search.signals import Signals

# The rank whose score stands for what chance alone brings up.
_CROWD = 20
# What that rank usually scores, for a journal too small to have it.
_CHANCE_SCORE = 0.3
# A token this near to one of an entry's is matched, whether by its own word or a synonym.
_MATCHED = 0.6
# Of two words, each is about half the meaning, yet one is often just a loose verb.
_MOST_SHARE = 0.4
_SENTENCE = 4
# A crowd that matches better than this is no accident: the subject came up that often.
_CHANCE_MATCHES = (0.25, 0.55)


def evidence_of(corpus: Corpus, question: Question, weighed: Weighed) -> Signals:
    """One value a candidate. Those that describe the whole pool are the same for all."""
    pool, (signals, token_cosines, held), tokens, gathered = weighed
    ones = np.ones(len(pool), np.float32)
    scores = ranking.score_of(signals, question.weights)
    has_crowd = len(scores) >= _CROWD
    lead = np.maximum(scores - np.sort(scores)[-_CROWD], 0) if has_crowd else 0 * ones
    # Leave out the date boost: the baseline has none.
    undated = ranking.score_of({**signals, "date": 0 * ones}, question.weights)
    # A pool that did not fill holds all that the filter lets through.
    size = math.log1p(corpus.entries if gathered >= FROM_VECTORS else gathered)
    terms = question.scored_terms
    rarities = np.array([term.weight for term in terms], np.float32)
    unknown = sum(term.weight for term in terms if not term.entries) / rarities.sum()
    return {
        "nearby_turns": 0 * ones,
        "agent_turn": 0 * ones,
        "narration": 0 * ones,
        **signals,
        "constant": ones,
        "coverage": held @ rarities / rarities.sum(),
        "lost_word": _lost_word(question, weighed),
        "held_words": _held_words(weighed),
        "missing_name": (~held & question.names).any(axis=1) * ones,
        "crowd_match": ones * _crowd_match(signals["token_match"]),
        "lead": lead,
        "above_chance": lead if has_crowd else np.maximum(undated - _CHANCE_SCORE, 0),
        "behind": scores.max() - scores,
        "journal_size": ones * size,
        "query_brevity": ones / max(1, len(tokens.weights)),
        "unknown_words": ones * unknown * size,
        "best_lead": ones * lead.max(),
        "best_cosine": ones * signals["cosine"].max(),
        "pooled_token_match": ones * (token_cosines.max(axis=0) @ tokens.weights),
        "familiarity": ones * sum(math.log1p(term.entries) for term in terms) / len(terms),
    }


def _crowd_match(token_matches: Floats) -> float:
    """What chance alone matches here. Among many entries, a middling match means less."""
    crowd = np.sort(token_matches)[-_CROWD] if len(token_matches) >= _CROWD else 0.0
    return float(np.clip(crowd, *_CHANCE_MATCHES))


def _lost_word(question: Question, weighed: Weighed) -> Floats:
    """The share of the question's meaning that is lost with the word an entry matches worst.

    A question that the journal cannot answer usually fits some entry in all but its key word.
    """
    _, (signals, token_cosines, held), tokens, _ = weighed
    if not tokens.word_starts:
        return np.zeros(len(held), np.float32)
    # Only an entry's nearest passages were matched, and the word may stand in another.
    holds = np.pad(held, ((0, 0), (0, 1)))[:, tokens.columns]
    shortfalls = np.maximum(_MATCHED - token_cosines, 0) * ~holds
    by_word = np.maximum.reduceat(shortfalls, tokens.word_starts, axis=1)
    # An everyday word is more often said another way.
    shares = np.minimum(tokens.word_shares, _MOST_SHARE) * (1 + tokens.word_specificities) / 2
    lost = (by_word * shares).max(axis=1)
    if len(tokens.word_starts) == 1 and len(question.query.text.split()) >= _SENTENCE:
        # Around one everyday word, the little words carry the meaning: "on call" is no call.
        share = _MOST_SHARE * (1 - tokens.word_specificities[0] / 2)
        lost = np.maximum(lost, share * (_MATCHED - signals["cosine"]))
    return np.asarray(lost, np.float32)


def _held_words(weighed: Weighed) -> Floats:
    """The share of the question's meaning that lies in rare words which an entry holds."""
    tokens = weighed.tokens
    columns = [tokens.columns[start] for start in tokens.word_starts]
    shares = np.minimum(tokens.word_shares, _MOST_SHARE) * tokens.word_specificities
    return np.asarray(np.pad(weighed.measured.held, ((0, 0), (0, 1)))[:, columns] @ shares)
