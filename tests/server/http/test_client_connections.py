"""The client behind a proxy whose server comes and goes."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest

from cautio.client import Client, ServiceError
from cautio.server.http.server import KEEP_ALIVE_SECONDS

CANCELLED = 200, "application/json", json.dumps({"status": "cancelled", "error": None})


def page(status):
    return status, "text/html", "<h1>No server</h1>"


class Proxy(BaseHTTPRequestHandler):
    """Gives its server's `answers` in turn, and then the last for ever. None hangs up."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        own = self.server
        answer = own.answers[min(len(own.peers), len(own.answers) - 1)]
        own.peers.append(self.connection)
        own.now += own.delay
        if answer is None:
            self.close_connection = True
            return
        status, kind, text = answer
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.send_header("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT")
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(monkeypatch):
    """Time passes only by sleeping, and by its `delay` for each answer."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as own, monkeypatch.context() as patch:
        own.peers, own.now, own.delay = [], time.monotonic(), 0
        patch.setattr(time, "monotonic", lambda: own.now)
        patch.setattr(time, "sleep", lambda seconds: setattr(own, "now", own.now + seconds))
        Thread(target=own.serve_forever, args=[0.01], daemon=True).start()
        with Client(f"http://127.0.0.1:{own.server_port}", patience=5) as own.client:
            yield own
        own.shutdown()


def test_waiting_rides_out_a_restart(proxy):
    foreign = 503, "application/problem+json", json.dumps({"title": "No healthy upstream"})
    proxy.answers = [page(502), None, page(503), foreign, page(504), CANCELLED]
    with pytest.raises(ServiceError, match="cancelled"):
        proxy.client.job("a").wait()


def test_patience_begins_when_the_proxy_gives_up(proxy):
    proxy.answers, proxy.delay = [page(504), (200, "application/json", '{"transitions": []}')], 60
    assert proxy.client.rows("a") == []


def test_waiting_ends_with_its_timeout_or_the_patience(proxy):
    proxy.answers, began = [page(502)], proxy.now
    with pytest.raises(TimeoutError):
        proxy.client.job("a").wait(timeout=1)
    assert proxy.now - began == pytest.approx(1)
    with pytest.raises(httpx.HTTPStatusError, match="502"):
        proxy.client.job("a").wait()
    assert 5 <= proxy.now - began <= 6


@pytest.mark.parametrize(("method", "status"), [("POST", 502), ("GET", 404), ("GET", 500)])
def test_nothing_else_is_repeated(proxy, method, status):
    proxy.answers = [page(status), CANCELLED]
    with pytest.raises(httpx.HTTPStatusError):
        proxy.client.call(method, "/jobs")


def test_the_client_leaves_an_idle_connection_long_before_a_server_closes_it(proxy):
    proxy.answers = [CANCELLED]
    # Earlier servers close theirs after five seconds.
    for idle in (0, 1, min(KEEP_ALIVE_SECONDS, 5) / 2):
        time.sleep(idle)
        proxy.client.job("a").describe()
    assert proxy.peers[0] is proxy.peers[1] is not proxy.peers[2]
