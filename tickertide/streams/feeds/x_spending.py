"""X bills each post read. This counts them, across restarts, against a monthly cap."""

from dataclasses import dataclass

from msgspec import Struct

from tickertide.operators.codec import Format
from tickertide.operators.trading_days import to_datetime
from tickertide.streams.feeds.link import FeedError, Link
from tickertide.streams.feeds.stored import Stored


class Spent(Struct):
    month: str = ""
    posts: int = 0


SPENT = Format("record of spending", Spent)


@dataclass
class Spending:
    """`cap` is in dollars a calendar month (UTC), and `price` in dollars a post."""

    link: Link
    stored: Stored[Spent]
    cap: float
    price: float

    def __post_init__(self) -> None:
        self.link.metrics.gauge("spending_cap_dollars", "The month's cap.").set(self.cap)
        spent = self.link.metrics.gauge("spent_dollars", "The price of the posts read this month.")
        spent.set_function(lambda: self.stored.state.posts * self.price)

    def posts_left(self) -> int:
        spent, month = self.stored.state, f"{to_datetime(self.link.now()):%Y-%m}"
        if month > spent.month:
            spent.month, spent.posts = month, 0
        return int(round(self.cap / self.price, 6)) - spent.posts

    def charge(self, posts: int) -> None:
        """Saved before the posts are used, so that no crash makes them free."""
        self.posts_left()
        self.stored.state.posts += posts
        self.stored.save()

    def require(self, posts: int = 1) -> None:
        if self.posts_left() < posts:
            spent = self.stored.state
            raise FeedError(
                f"the spending cap is reached: {spent.posts:,} posts read in {spent.month} cost about "
                f"${spent.posts * self.price:,.2f} of ${self.cap:,.2f}; "
                "raise --spending-cap, or wait for next month"
            )
