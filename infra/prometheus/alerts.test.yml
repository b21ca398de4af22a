# promtool test rules infra/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a worker that is down or stuck, and a market with no owner
    interval: 1m
    input_series:
      - {series: 'up{job="tickertide",instance="a"}', values: 1x4 0x15}
      - {series: 'tickertide_healthy{job="tickertide",instance="b"}', values: 1x9 0x10}
      - {series: 'tickertide_market_owner{instance="b"}', values: 1 0 0 1x6 0x10}
    promql_expr_test:
      - &quiet
        expr: count(ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: &firing count by (alertname, topic) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="TickertideWorkerDown"}', value: 2}
          - {labels: '{alertname="TickertideNoMarket"}', value: 1}

  - name: lag that lasts, of the input and then of the journal, but not a burst
    interval: 1m
    input_series:
      - &owner {series: tickertide_market_owner, values: 1x400}
      - {series: 'tickertide_consumer_lag_records{topic="tweets"}', values: 50000x7 0x4 20000x14 0x30}
      - {series: tickertide_journal_lag_records, values: 0x35 500x20}
    promql_expr_test:
      - {<<: *quiet, eval_time: 20m}
      - &lagging {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="TickertideLagging"}', value: 1}]}
      - {<<: *quiet, eval_time: 33m}
      - {<<: *lagging, eval_time: 50m}

  - name: a day that stays open for an hour after its close
    interval: 1m
    input_series:
      - *owner
      - {series: tickertide_open_day_close_timestamp_seconds, values: 600x100}
      - {series: tickertide_watermark_timestamp_seconds, values: -85800x100}
    promql_expr_test:
      - {<<: *quiet, eval_time: 69m}
      - {expr: *firing, eval_time: 80m, exp_samples: [{labels: '{alertname="TickertideDayStalled"}', value: 1}]}

  - name: a long weekend is no stalled day, though the last close was days ago
    interval: 1m
    input_series:
      - *owner
      - {series: tickertide_open_day_close_timestamp_seconds, values: 86400x200}
      - {series: tickertide_watermark_timestamp_seconds, values: -259200x200}
    promql_expr_test:
      - {<<: *quiet, eval_time: 200m}

  - name: nor is a backfill that keeps closing days
    interval: 1m
    input_series:
      - *owner
      - {series: tickertide_open_day_close_timestamp_seconds, values: -90000000+86400x60}
      - {series: tickertide_watermark_timestamp_seconds, values: -90086400+86400x60}
    promql_expr_test:
      - {<<: *quiet, eval_time: 50m}

  - name: feeds that fall silent in market hours, until the close; news may pause, and bars never came
    interval: 1m
    input_series:
      - *owner
      - {series: tickertide_exchange_open, values: 1x200 0x100}
      - {series: 'tickertide_records_in_total{topic="tweets"}', values: 0+60x30 1800x270}
      - {series: 'tickertide_records_in_total{topic="news"}', values: 0+1x30 30x270}
      - {series: 'tickertide_records_in_total{topic="bars"}', values: 420x300}
    promql_expr_test:
      - {<<: *quiet, eval_time: 45m}
      - expr: *firing
        eval_time: 60m
        exp_samples: [&silent {labels: '{alertname="TickertideFeedSilent",topic="tweets"}', value: 1}]
      - expr: *firing
        eval_time: 180m
        exp_samples: [*silent, {labels: '{alertname="TickertideFeedSilent",topic="news"}', value: 1}]
      - {<<: *quiet, eval_time: 210m}

  - name: silence on a holiday is none, and a feed that is still dead at the next open is
    interval: 1m
    input_series:
      - *owner
      - {series: tickertide_exchange_open, values: 1x30 0x200 1x60}
      - {series: 'tickertide_records_in_total{topic="bars"}', values: 0+10x30 300x270}
    promql_expr_test:
      - {<<: *quiet, eval_time: 200m}
      - {<<: *quiet, eval_time: 240m}
      - expr: *firing
        eval_time: 260m
        exp_samples: [{labels: '{alertname="TickertideFeedSilent",topic="bars"}', value: 1}]

  - name: many rejects, but not a few
    interval: 1m
    input_series:
      - *owner
      - {series: 'tickertide_records_total{topic="tweets",outcome="applied"}', values: 0+1000x30}
      - {series: 'tickertide_records_total{topic="tweets",outcome="rejected"}', values: 0+5x30}
      - {series: 'tickertide_records_total{topic="news",outcome="rejected"}', values: 0x15 1x15}
      - {series: 'tickertide_records_total{topic="bars",outcome="applied"}', values: 0+100x30}
      - {series: 'tickertide_records_total{topic="bars",outcome="rejected"}', values: 0+5x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="TickertideRejects",topic="bars"}', value: 1}]

  - name: a stale snapshot, a feed that cannot connect, and lost records
    interval: 1m
    input_series:
      - *owner
      - {series: tickertide_snapshot_age_seconds, values: 0+60x30}
      - {series: 'tickertide_feed_connected{feed="x"}', values: 0x30}
      - {series: 'tickertide_records_lost_total{topic="news"}', values: 0x15 7x15}
    promql_expr_test:
      - *quiet
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TickertideSnapshotStale"}', value: 1}
          - {labels: '{alertname="TickertideFeedDisconnected"}', value: 1}
          - {labels: '{alertname="TickertideRecordsLost",topic="news"}', value: 1}
    alert_rule_test:
      - alertname: TickertideFeedDisconnected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, feed: x}
            exp_annotations:
              summary: The x feed cannot connect
              action: Read its log, and the vendor's status page. It keeps trying.
