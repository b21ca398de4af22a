"""The text of a news item's HTML."""

from html.parser import HTMLParser

_INLINE = frozenset(("a", "abbr", "b", "code", "em", "font", "i", "span", "strong", "sub", "sup", "u"))
_CODE = ("script", "style")


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._in_code = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._in_code = tag in _CODE

    def handle_endtag(self, tag: str) -> None:
        self._in_code = False
        if tag not in _INLINE:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._in_code:
            self.parts.append(data)


def html_to_text(html: str) -> str:
    """
    >>> html_to_text("<p>R&amp;D is <b>up</b>.</p><p>Sales too.</p>")
    'R&D is up. Sales too.'
    """
    parser = _Text()
    parser.feed(html + "\n")  # without the line feed, it would hold back the end of "AT&T"
    parser.close()
    return " ".join("".join(parser.parts).split())
