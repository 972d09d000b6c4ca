"""The look-up of English words, against the library whose dictionary it reads."""

from spellchecker import SpellChecker

from amr_core.query.notices import _is_english


def test_a_word_is_english_if_pyspellchecker_knows_it():
    english = SpellChecker("en")
    words = [word for word in english if word.isalpha() and len(word) > 2]
    foreign = list(SpellChecker("fr"))[::1500]
    accented = [word for word in words if not word.isascii()]
    for word in [*words[::1500], *(w[1:] for w in words[::1500]), *accented[:20], *foreign]:
        if word.isalpha() and len(word) > 1:
            assert _is_english(word) == bool(english.known([word])), word
