"""A service's own log, on stderr: lines of JSON, or of text when a person is watching."""

import json
import logging
import sys
from datetime import UTC, datetime


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        return json.dumps(line | ({"error": self.formatException(record.exc_info)} if record.exc_info else {}))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)s %(message)s") if sys.stderr.isatty() else JsonLines()
    )
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger("counterfoil").setLevel(logging.INFO)
    for noisy in ("aiokafka", "faststream"):  # they log each retry; we say once that the log cannot be reached
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
