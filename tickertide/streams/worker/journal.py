"""The journal's records: the annotators' batches, cut to size."""

from collections.abc import Iterator

from tickertide.operators.batch import Batch
from tickertide.operators.codec import Format
from tickertide.streams.worker import upgrades

JOURNAL = Format("journal record", Batch, (upgrades.journal_1_to_2,))
RECORD_BYTES = 512 * 1024


def journal_records(batch: Batch) -> Iterator[bytes]:
    encoded = JOURNAL.encode(batch)
    if len(encoded) <= RECORD_BYTES or len(batch) == 1:
        yield bytes(encoded)
        return
    step = max(1, int(0.8 * len(batch) * RECORD_BYTES / len(encoded)))
    for start in range(0, len(batch), step):
        yield from journal_records(batch.part(start, start + step))
