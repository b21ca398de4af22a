"""Errors that the user can mend. The command line prints them as one line, with no traceback."""


class TickertideError(Exception):
    """The message names the cause and the mend."""


class RecordError(TickertideError):
    """One record is unusable. It becomes a reject and the run goes on."""


class InputError(TickertideError):
    """A file, folder or setting is unusable."""


class ModelError(TickertideError):
    """A model folder is missing, damaged or of a newer format."""


class StateError(TickertideError):
    """A snapshot or journal record is damaged, newer, or belongs to another model."""


class DamagedError(StateError):
    """Stored bytes are not what was written, so another copy may serve."""


class BrokerError(TickertideError):
    """Kafka cannot be reached or refuses a request."""
