"""Writes the dashboards: python infra/grafana/generate.py"""

from pathlib import Path
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as board

FOLDER = Path(__file__).parent / "dashboards"
_PROMETHEUS = kinds.DataSourceRef("prometheus", "prometheus")
_RATE = "[$__rate_interval]"
_INVENTED = (
    'label_replace(count(tickertide_feed_connected{feed="invented"}), "kind", "INVENTED", "", "")'
    ' or on () label_replace(vector(1), "kind", "from your feeds", "", "")'
)
Panel = TypeVar("Panel", stat.Panel, bargauge.Panel, timeseries.Panel)


def _panel(panel: Panel, title: str, unit: str, queries: dict[str, str], *, instant: bool) -> Panel:
    """`queries` are PromQL by legend."""
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).unit(unit).datasource(_PROMETHEUS)


def _figure(title: str, expression: str, unit: str = "short", legend: str = "") -> stat.Panel:
    """With a `legend`, it shows that and not the value."""
    return (
        _panel(stat.Panel(), title, unit, {legend: expression}, instant=True)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .text_mode(kinds.BigValueTextMode.NAME if legend else kinds.BigValueTextMode.VALUE)
        .color_mode(kinds.BigValueColorMode.NONE)
        .span(4)
        .height(4)
    )


def _ranking(title: str, expression: str) -> bargauge.Panel:
    return (
        _panel(bargauge.Panel(), title, "none", {"{{symbol}}": expression}, instant=True)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(kinds.VizOrientation.HORIZONTAL)
        .color_scheme(dashboard.FieldColor().mode(board.FieldColorModeId.FIXED).fixed_color("blue"))
        .decimals(3)
        .span(8)
        .height(9)
    )


def _graph(title: str, unit: str, queries: dict[str, str], meaning: str) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    panel = _panel(timeseries.Panel(), title, unit, queries, instant=False)
    return panel.description(meaning).legend(legend).span(8).height(8)


def _rate(metric: str, by: str) -> dict[str, str]:
    return {f"{{{{{by}}}}}": f"sum by ({by}) (rate(tickertide_{metric}{_RATE}))"}


def _quantiles(histogram: str) -> dict[str, str]:
    buckets = f"sum by (le) (rate(tickertide_{histogram}_bucket{_RATE}))"
    return {f"p{share}": f"histogram_quantile({share / 100}, {buckets})" for share in (50, 99)}


def _dashboard(name: str, title: str, since: str) -> dashboard.Dashboard:
    others = (
        dashboard.DashboardLink("tickertide").type(board.DashboardLinkType.DASHBOARDS).tags(["tickertide"])
    )
    made = dashboard.Dashboard(f"tickertide: {title}").uid(f"tickertide-{name}").tags(["tickertide"])
    return made.link(others).refresh("10s").time(since, "now").tooltip(board.DashboardCursorSync.CROSSHAIR)


def engine() -> dashboard.Dashboard:
    made = _dashboard("engine", "engine health", "now-1h")
    panels: tuple[stat.Panel | bargauge.Panel | timeseries.Panel, ...] = (
        _figure("Workers ready", "sum(tickertide_ready)"),
        _figure("Market's owner", "tickertide_market_owner == 1", legend="{{instance}}"),
        _figure("Model", "count by (model) (tickertide_model_info)", legend="{{model}}"),
        _figure("Last closed day", "1000 * max(tickertide_watermark_timestamp_seconds) > 0", "dateTimeAsIso"),
        _figure("Open days", "max(tickertide_open_days)"),
        _figure("Snapshot age", "max(tickertide_snapshot_age_seconds)", "s"),
        _graph("Records in", "cps", _rate("records_in_total", "topic"), "Read from the input topics."),
        _graph("Outcomes", "cps", _rate("records_total", "outcome"), "Each input record has one."),
        _graph("Records out", "cps", _rate("records_out_total", "topic"), "Acknowledged by Kafka."),
        _graph("Source delay", "s", _quantiles("source_delay_seconds"), "From a post's time to Kafka."),
        _graph("Engine delay", "s", _quantiles("engine_delay_seconds"), "From Kafka to a live signal."),
        _graph(
            "Lag",
            "short",
            {
                "{{topic}}": "sum by (topic) (tickertide_consumer_lag_records)",
                "journal": "max(tickertide_journal_lag_records)",
            },
            "Records that wait. A journal record is a whole batch.",
        ),
        _graph("Time by stage", "percentunit", _rate("stage_seconds_total", "stage"), "Of one core."),
        _graph("Batch size", "short", _quantiles("batch_records"), "Records in a fetch."),
        _graph("Rejects", "cps", _rate("rejects_total", "cause"), "The rejects topic has each reason."),
        _graph(
            "Time since a record",
            "s",
            {"{{topic}}": "time() - max by (topic) (tickertide_last_record_timestamp_seconds)"},
            "Minute bars come only in market hours.",
        ),
        _graph(
            "Feeds",
            "none",
            {
                "{{feed}} connected": "min by (feed) (tickertide_feed_connected)",
                "{{topic}} silent": "max by (topic) (tickertide_source_silent)",
            },
            "Silent: far fewer posts than usual for the time of day.",
        ),
        _graph(
            "Memory",
            "bytes",
            {
                "{{instance}}": 'process_resident_memory_bytes{job="tickertide"}',
                "snapshot": "max(tickertide_snapshot_bytes)",
            },
            "Each worker's, and the size of the last snapshot.",
        ),
    )
    for number, panel in enumerate(panels, 1):
        made.with_panel(panel.id(number))
    return made


def market() -> dashboard.Dashboard:
    def stocks(field: str, picked: str = "") -> str:
        return f"max by (symbol) (tickertide_stock_{field}{picked})"

    def graph(title: str, field: str, meaning: str) -> timeseries.Panel:
        return _graph(title, "none", {"{{symbol}}": stocks(field, '{symbol=~"$symbol"}')}, meaning)

    made = _dashboard("market", "market", "now-6h").with_variable(
        dashboard.QueryVariable("symbol")
        .label("Stock")
        .datasource(_PROMETHEUS)
        .query("label_values(tickertide_stock_buzz, symbol)")
        .refresh(board.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(board.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".+")
    )
    panels: tuple[stat.Panel | bargauge.Panel | timeseries.Panel, ...] = (
        _figure("Prices and posts are", _INVENTED, legend="{{kind}}").span(8),
        _figure("Exchange open", "max(tickertide_exchange_open)", "bool_yes_no").span(8),
        _figure("Stocks shown (the 50 of most buzz)", f"count({stocks('buzz')})").span(8),
        _ranking("Most buzz", f"sort_desc(topk(10, {stocks('buzz')}))"),
        _ranking("Best sentiment", f"sort_desc(topk(10, {stocks('sentiment')}))"),
        _ranking("Highest p_up", f"sort_desc(topk(10, {stocks('p_up')}))"),
        graph("Buzz", "buzz", "The day's posts so far, with floods counted once."),
        graph("Sentiment", "sentiment", "From -1 to 1, over the day's posts so far."),
        graph("p_up", "p_up", "The chance that the next close is above this one."),
        graph("Buzz, z-score", "buzz_z", "Against the last 20 trading days at this time."),
        graph("Sentiment, z-score", "sentiment_z", "Against the last 20 trading days at this time."),
        graph("Attention", "attention", "The stock's weight in SLOT's market trend."),
        graph("Price", "price", "The last that the engine was sent.").span(12),
        graph("Tweets", "posts", "The day's so far.").span(12),
    )
    for number, panel in enumerate(panels, 1):
        made.with_panel(panel.id(number))
    return made


def files() -> dict[Path, str]:
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {
        FOLDER / f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in (engine, market)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
