"""The service's log, on standard error."""

import logging

REPEAT_SECONDS = 10


class Sparing(logging.Filter):
    """Passes each of a library's messages once in a while. In an outage, Kafka's client logs every retry."""

    def __init__(self) -> None:
        super().__init__()
        self._due: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.name.startswith("aiokafka") and record.created < self._due.get(place, 0):
            return False
        self._due[place] = record.created + REPEAT_SECONDS
        return True


def start_logging() -> None:
    """Show our own progress, and the libraries' warnings."""
    handler = logging.StreamHandler()
    handler.addFilter(Sparing())
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("stream_app").setLevel(logging.INFO)
