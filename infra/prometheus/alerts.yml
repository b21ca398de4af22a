# For one stream whose workers are scraped as the job `tickertide`. alerts.test.yml tests every rule.
groups:
  - name: tickertide
    rules:
      - alert: TickertideWorkerDown
        expr: up{job="tickertide"} == 0 or tickertide_healthy == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or stuck"
          action: Read its /healthz and its log, then restart it. The other workers take its partitions.

      - alert: TickertideNoMarket
        expr: absent(tickertide_market_owner == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker runs the market, so there are no signals
          action: Start a worker, or read why the last one ended. Input waits in Kafka.

      - alert: TickertideLagging
        expr: sum(tickertide_consumer_lag_records) > 10000 or max(tickertide_journal_lag_records) > 200
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Records wait unread
          action: If the input lags, add a worker. If the journal does, shorten --symbols. A backfill passes.

      # The close comes from the exchange's calendar. Through a backfill the watermark keeps moving.
      - alert: TickertideDayStalled
        expr: |
          time() - max(tickertide_open_day_close_timestamp_seconds) > 3600
          unless max(changes(tickertide_watermark_timestamp_seconds[15m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A day that ended over an hour ago has not closed
          action: Find the partition with the oldest tickertide_mark_timestamp_seconds, and finish its publish or mark it.

      - record: topic:tickertide_records_in_session:rate5m
        expr: |
          sum by (topic) (rate(tickertide_records_in_total[5m]))
          and on () min(min_over_time(tickertide_exchange_open[5m])) == 1

      # Only for topics that have had records in market hours: a user may send no news, or only daily bars.
      - alert: TickertideFeedSilent
        expr: |
          (
            topic:tickertide_records_in_session:rate5m{topic!="news"} == 0
            or topic:tickertide_records_in_session:rate5m{topic="news"} == 0
              and on (topic) sum by (topic) (increase(tickertide_records_in_total[2h])) == 0
          )
          and max_over_time(topic:tickertide_records_in_session:rate5m[14d]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The market is open and no {{ $labels.topic }} arrive"
          action: Read the feed's log for a refused key or a spending cap, and restart it.

      - alert: TickertideFeedDisconnected
        expr: tickertide_feed_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.feed }} feed cannot connect"
          action: Read its log, and the vendor's status page. It keeps trying.

      - alert: TickertideRejects
        expr: |
          sum by (topic) (increase(tickertide_records_total{outcome=~"rejected|late"}[15m]))
          > clamp_min(0.01 * sum by (topic) (increase(tickertide_records_total[15m])), 5)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the {{ $labels.topic }} are rejected or late"
          action: Read the rejects topic for the cause and the origin, and mend the producer. For late posts, raise --grace.

      - alert: TickertideRecordsLost
        expr: sum by (topic) (increase(tickertide_records_lost_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.topic }} never reached the market"
          action: The worker's log gives the offsets and the cause. If it was retention, raise that.

      - alert: TickertideSnapshotStale
        expr: tickertide_snapshot_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The market has not been saved for ten minutes
          action: Check the owner's log and the broker's disk. Nothing is lost, but a failover will be slow.
