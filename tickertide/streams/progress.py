"""How long work tells its caller where it stands."""

from collections.abc import Callable

# A label, how much is done, and the total or 0 if that is not known.
Progress = Callable[[str, int, int], None]
