"""From the name that a list gives a company to the shorter ones that headlines use."""

import re

_LEGAL_FORM = re.compile(
    r"(?:[ ,&]+(?:inc|incorporated|corp|corporation|company|companies|cos|co|ltd|limited|p\.?l\.?c|s\.?a|n\.?v|sa/nv"
    r"|ag|se|l\.?p|l\.?l\.?c|group|holdings?|international|class [a-c]|common stock|a[/ ]s|asa|ab|oyj?|s\.?p\.?a|pbc"
    r"|kgaa|aktiengesellschaft|public ltd|s\.?a\.?b\.?,? de c\.?v|[ns] [va]|l p|national association"
    r"|tbk|pcl)\.?|\.com)$",
    re.IGNORECASE,
)
# What lists put after a name: the security, the state, or an article.
_DESCRIPTION = re.compile(
    r"(?: - |,? )(?:new )?(?:(?:class|series) [a-z]\b|common (?:stock|shares?|units?)|(?:ordinary|registry) shares?"
    r"|(?:sponsored |unsponsored )?(?:american deposit[ao]ry|ad[rs]s?\b)|capital stock|subordinate voting"
    r"|shares of beneficial|depositary (?:shares|units)|units representing|limited partner).*"
    r"|\s?\([^()]*\)|(?:(?<=\w\w)|(?<=[. ]))(?<!\bSA)\s?[/\\]\s?(?:[a-z]{2,3}|)\s?[/\\]?$",
    re.IGNORECASE,
)


def company_name(listed: str) -> str:
    """
    >>> [company_name(one) for one in ("Acme Inc. - Common Stock", "Acme Co (The) (Class A)", "ACME CORP /DE/")]
    ['Acme Inc.', 'Acme Co', 'ACME CORP']
    """
    name = " ".join(listed.split())
    while (shorter := _DESCRIPTION.sub("", name).rstrip(" ,-")) not in (name, ""):
        name = shorter
    return name


def shorter_forms(name: str) -> list[str]:
    """
    >>> shorter_forms("The Priceline Group Inc.")
    ['Priceline Group Inc.', 'Priceline Group', 'Priceline']
    """
    forms = [company_name(name).removeprefix("The ")]
    while (shorter := _LEGAL_FORM.sub("", forms[-1])) not in (forms[-1], ""):
        forms.append(shorter)
    return forms
