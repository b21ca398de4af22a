"""All that the market knows, which is what a snapshot holds."""

from collections.abc import Iterable

from msgspec import Struct, field

from tickertide.operators.decoding import Quote
from tickertide.operators.market.crowd.crowd import Crowd
from tickertide.operators.market.day import Day
from tickertide.operators.market.direction.day import DirectionDay
from tickertide.operators.market.direction.direction import DirectionState
from tickertide.operators.market.ledger import Ledger
from tickertide.operators.market.renames import Renames, renames_in
from tickertide.operators.market.seen_ids import SeenIds
from tickertide.operators.trading_days import NO_DAY


class MarketState(Struct):
    model: str
    closed: int = NO_DAY
    ledger: Ledger = field(default_factory=Ledger)
    days: dict[int, Day] = {}  # the open ones
    closed_ids: SeenIds = field(default_factory=SeenIds)  # of day `closed`
    late_quotes: dict[int, list[Quote]] = {}  # by the day whose close they wait for
    priced: set[str] = set()  # the stocks that count against the limit
    tallies: dict[str, int] = {}  # of irregular bars, for metrics
    renames: Renames = field(default_factory=Renames)
    direction: DirectionState = field(default_factory=DirectionState)
    crowd: Crowd = field(default_factory=Crowd)

    def tally(self, name: str, count: int = 1) -> None:
        self.tallies[name] = self.tallies.get(name, 0) + count

    def change_model(self, model: str, dimensions: int) -> None:
        """All stays but the tweets' embeddings, which mean nothing to another model."""
        if model != self.model:
            self.model, self.direction.vectors.sums = model, {}
            for day in self.days.values():
                day.direction.tweets = DirectionDay.empty(day.day, dimensions).tweets

    def rename(self, quotes: Iterable[Quote]) -> None:
        known = self.renames.by_old_symbol
        if new := {old: one for old, one in renames_in(quotes).items() if known.get(old) != one}:
            self.renames = self.renames.joined(new)
            self.crowd.baselines.rename(new)

    def renames_through(self, day: Day) -> tuple[Renames, dict[str, str]]:
        """With those of the open days, and for these the symbol that each stock had at the last close."""
        renames, former = self.renames, dict[str, str]()
        for number in sorted(one for one in self.days if one <= day.day):
            if new := renames_in(self.days[number].direction.candles.renames.values()):
                renames = renames.joined(new)
                former |= {one.new: former.get(old, old) for old, one in new.items()}
        return renames, former
