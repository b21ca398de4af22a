"""Holds back a partition that runs ahead of the others, so that a backlog leaves few days open."""

from collections import defaultdict, deque

from aiokafka import TopicPartition

AHEAD = 8192  # records past a mark whose day has not closed


class Pacing:
    """The partitions that keep the oldest day open have no such mark, so some always run."""

    def __init__(self) -> None:
        self._marks: defaultdict[TopicPartition, deque[tuple[int, int]]] = defaultdict(deque)
        self._read: dict[TopicPartition, int] = {}

    def saw_mark(self, partition: TopicPartition, offset: int, day: int) -> None:
        self._marks[partition].append((day, offset))

    def read_through(self, partition: TopicPartition, offset: int) -> None:
        self._read[partition] = offset

    def held(self, closed: int) -> set[TopicPartition]:
        for marks in self._marks.values():
            while marks and marks[0][0] <= closed:
                marks.popleft()
        return {
            one
            for one, marks in self._marks.items()
            if marks and self._read.get(one, 0) - marks[0][1] > AHEAD
        }
