"""The report's plots, as SVG. Their libraries take seconds to import, so that waits until one is drawn."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickertide.evaluation.forecasts import Scored
from tickertide.evaluation.intervals import mean
from tickertide.evaluation.tables import period

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 8


class Plot(NamedTuple):
    title: str
    note: str
    svg: bytes


def calibration(scored: Scored) -> Plot:
    scored = scored.where(~np.isnan(scored.forecasts.p_up))
    p_up, axes = scored.forecasts.p_up, _axes("p_up", "Share that rose")
    bins = np.searchsorted(np.quantile(p_up, np.arange(1, _BINS) / _BINS), p_up)
    for number in np.unique(bins):
        mine = bins == number
        rose = mean(scored.days[mine], (scored.moves[mine] > 0).astype(float))
        axes.vlines(p_up[mine].mean(), rose.low, rose.high, "C0", alpha=0.5)
        axes.plot(p_up[mine].mean(), rose.value, "o", color="C0")
    axes.axline((0.5, 0.5), slope=1, color="grey", linestyle="--", linewidth=1)
    note = "The quarterly table's forecasts in equal bins, with 95% intervals. Right ones lie on the dashed line."
    return _finished(f"Calibration, {period(scored.days[0], scored.days[-1])}", note, axes)


def cumulative_return(methods: Mapping[str, Scored], cost: float) -> Plot:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import PercentFormatter

    axes = _axes("", "Sum of daily returns")
    for number, (name, scored) in enumerate(methods.items()):
        trading = scored.trading
        dates = trading.days.astype("datetime64[D]")
        axes.plot(dates, trading.net(cost).cumsum(), color=f"C{number}", label=f"{name}, after costs")
        axes.plot(dates, trading.gross.cumsum(), ":", color=f"C{number}", label=f"{name}, before")
    axes.axhline(0, color="grey", linewidth=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    axes.legend(frameon=False)
    return _finished(
        "Cumulative return", f"The quarterly table's long-short book, at {cost * 1e4:g} bp a trade.", axes
    )


def embedding_map(symbols: Sequence[str], vectors: np.ndarray, trained: np.ndarray) -> Plot:
    from sklearn.manifold import TSNE

    perplexity = min(10, (len(symbols) - 1) / 2)
    places = TSNE(perplexity=perplexity, metric="cosine", method="exact", random_state=0).fit_transform(
        vectors
    )
    axes = _axes("", "", height=7)
    axes.scatter(places[:, 0], places[:, 1], s=10, c=np.where(trained, "C0", "C1"))
    for symbol, place in zip(symbols, places, strict=True):
        axes.annotate(symbol, place, xytext=(3, 2), textcoords="offset points", fontsize=7)
    axes.set_axis_off()
    note = "By t-SNE on cosines: neighbours are alike, and longer distances mean little."
    unseen = "" if trained.all() else " Orange stocks were not trained on."
    return _finished("Map of the stock embeddings", note + unseen, axes)


def attention_over_time(days: np.ndarray, symbols: Sequence[str], shares: np.ndarray) -> Plot:
    """`shares` are [symbols, days]."""
    from matplotlib.colors import PowerNorm
    from matplotlib.ticker import PercentFormatter

    axes = _axes("", "")
    image = axes.imshow(
        shares, aspect="auto", cmap="Blues", interpolation="none", norm=PowerNorm(0.5, vmin=0)
    )
    ticks = np.unique(np.linspace(0, len(days) - 1, 6).astype(int))
    axes.set_xticks(ticks, days[ticks].astype("datetime64[D]").astype(str).tolist())
    axes.set_yticks(range(len(symbols)), symbols)
    axes.figure.colorbar(image, format=PercentFormatter(1))
    note = "Each stock's share of the global attention at the close, for the stocks that drew the most."
    return _finished("Attention over time", note, axes)


def _axes(across: str, up: str, height: float = 4) -> "Axes":
    from matplotlib.figure import Figure

    axes = Figure(figsize=(9, height), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _finished(title: str, note: str, axes: "Axes") -> Plot:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    svg, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    with rc_context({"svg.hashsalt": "tickertide"}):  # the same results give the same file
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(title, note, svg.getvalue())
