"""Rewrites BigData22 or CIKM18 as the tweets and bars that tickertide reads.

Those sets hold price features in percent and no prices, so each stock's prices are rebuilt from 100.

    python benchmarks/paper_sets.py bigdata22 out/bigdata22 --first 2019-07-05
"""

import argparse
from pathlib import Path

import polars as pl
from xopen import xopen


def bars(features: Path) -> pl.DataFrame:
    close, adjusted = (100 * (1 + pl.col(name) / 100).cum_prod() for name in ("n_close", "n_adj_close"))
    return pl.read_csv(features, infer_schema_length=None).select(
        "date",
        symbol=pl.lit(features.stem),
        **{name: close * (1 + pl.col(f"c_{name}") / 100) for name in ("open", "high", "low")},
        close=close,
        adj_close=adjusted,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="holds features/SYMBOL.csv and tweets.jsonl.xz")
    parser.add_argument("out", type=Path)
    parser.add_argument("--first", default="", help="leave out tweets before this date")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    stocks = sorted((options.source / "features").glob("*.csv"))
    pl.concat(map(bars, stocks)).write_parquet(options.out / "bars.parquet")
    with xopen(options.source / "tweets.jsonl.xz", "rb") as file:
        tweets = pl.read_ndjson(file.read()).select("date", "text").unique(maintain_order=True)
    tweets = tweets.filter(pl.col("date") >= options.first)
    tweets.write_parquet(options.out / "tweets.parquet")
    print(f"Wrote {len(stocks)} stocks and {len(tweets):,} tweets to {options.out}")


if __name__ == "__main__":
    main()
