"""A running command of the product, seen through its log, probes and metrics."""

import http.client
import re

from lab.process import Closing, Process
from lab.waiting import TIMEOUT


class Service(Closing):
    process: Process
    port: int

    def log(self) -> str:
        return self.process.log()

    def log_lines(self, pattern: str) -> list[str]:
        return [line for line in self.log().splitlines() if re.search(pattern, line)]

    def wait_for_log(self, pattern: str) -> str:
        """The first line that matches the regular expression."""
        what = f"a log line with {pattern!r}"
        return self.process.wait_until(lambda: self.log_lines(pattern), what)[0]

    def wait_until_ready(self, ready: bool = True) -> None:
        what = f"/readyz to {'pass' if ready else 'fail'}"
        wanted = http.HTTPStatus.OK if ready else http.HTTPStatus.SERVICE_UNAVAILABLE
        self.process.wait_until(lambda: self.get("/readyz")[0] == wanted, what)

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)

    def get(self, path: str) -> tuple[int, str]:
        """A route's status and body. The status is 0 while nothing listens."""
        connection = self.connect()
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        except ConnectionRefusedError:
            return 0, ""
        finally:
            connection.close()

    def metrics(self) -> dict[str, float]:
        """Every sample, by its name and labels as they are written."""
        lines = self.get("/metrics")[1].splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def metric(self, name: str, **labels: str) -> float:
        """The sum of a metric's samples that have these labels."""
        return sum(
            value
            for sample, value in self.metrics().items()
            if sample.partition("{")[0] == name
            and all(f'{key}="{text}"' in sample for key, text in labels.items())
        )
