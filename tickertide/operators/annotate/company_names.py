"""Where a tweet spells the name of a company whose cashtag it has, so that SLOT can mask both alike."""

import re
from collections.abc import Mapping, Sequence

from tickertide.models.spans import Span
from tickertide.operators.annotate.cashtags import link_test
from tickertide.operators.annotate.companies.forms import shorter_forms
from tickertide.operators.lettering import plain_spaces

_WORD = re.compile(r"\w+")

# As the first word of a name, one of these is more often the plain word.
_PLAIN_WORDS = frozenset(
    """advanced air american applied ball banco bank best big block booking china compass crown digital
    dollar first fox gap general global gold home international market match national new news north on
    post public royal snap south southern square standard state steel taiwan target total union united
    universal us west western""".split()  # noqa: SIM905
)


class CompanyNames:
    """`names` maps a symbol to its company's names. A trained SLOT depends on which words these mask."""

    def __init__(self, names: Mapping[str, Sequence[str]]) -> None:
        self._names = names
        self._patterns: dict[str, tuple[set[str], re.Pattern[str]]] = {}

    def of(self, text: str, symbol: str) -> list[Span]:
        """In any letter case, but not in links, handles or cashtags."""
        if symbol not in self._names:
            return []
        if symbol not in self._patterns:
            self._patterns[symbol] = _pattern(self._names[symbol])
        first_words, pattern = self._patterns[symbol]
        text = plain_spaces(text)
        if not any(map(text.lower().__contains__, first_words)):
            return []
        in_link = link_test(text)
        return [Span(*match.span(), symbol) for match in pattern.finditer(text) if not in_link(match.start())]


def _pattern(aliases: Sequence[str]) -> tuple[set[str], re.Pattern[str]]:
    written = {" ".join(alias.split()) for alias in aliases if _WORD.search(alias)}
    forms = written | {form for alias in written for form in shorter_forms(alias)}
    leads = {form.split()[0] for form in forms}
    forms |= {lead for lead in leads if len(lead) > 3 and lead.lower() not in _PLAIN_WORDS}
    longest_first = sorted(filter(_WORD.search, forms), key=lambda form: (-len(form), form))
    either = "|".join(
        re.escape(form).replace(r"\&", "&(?:amp;)?").replace("'", "['\u2019]") for form in longest_first
    )
    first_words = {_WORD.findall(form.lower())[0] for form in longest_first}
    return first_words, re.compile(rf"(?<![\w$@])(?:{either})(?!\w)", re.IGNORECASE)
