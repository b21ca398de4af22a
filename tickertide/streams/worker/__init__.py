"""The Faust worker: annotate agents on every worker, and the market on one."""
