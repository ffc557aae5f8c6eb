"""A proxy in front of a store. It records each request, and can hold, refuse or alter one."""

import http.client
import re
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.e2e.stack import wait_until

_CONDITIONS = ("if-match", "if-none-match")


@dataclass
class Request:
    method: str
    key: str  #: With its bucket.
    query: str
    access_key: str
    is_copy: bool
    call: str  #: The same when a client tries again.
    is_conditional_write: bool
    sent: int = 0  #: Bytes in the answer.

    def matches(self, method, pattern):
        return self.method == method and re.search(pattern, self.key)


@dataclass
class Hold:
    """Of the requests that it `wants`, holds the first `count`. Unless `passes`, they are never delivered."""

    wants: Callable[[Request], object]
    count: int
    passes: bool
    seen: list[Request] = field(default_factory=list)
    released: threading.Event = field(default_factory=threading.Event)

    def wait(self, count=None):
        wait_until(lambda: len(self.seen) >= (count or self.count))
        return self.seen[0]


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, store_port, keys):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.store_port = store_port
        self.keys = keys
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        #: Given a request, None, or the status to answer with in place of the store's.
        self.fault = lambda request: None
        #: Like `fault`, but the request never reaches the store. Gives a status and an error code.
        self.refusal = lambda request: None
        #: Headers that are dropped from a PUT, as by a store that does not know them.
        self.ignored_headers = ()
        self._holds = []
        self._lock = threading.Lock()

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()

    @contextmanager
    def holding(self, wants, count=1, passes=True):
        hold = Hold(wants, count, passes)
        self._holds = [*self._holds, hold]
        try:
            yield hold
        finally:
            self._holds = [other for other in self._holds if other is not hold]
            hold.released.set()

    @contextmanager
    def recording(self):
        """Yields a list that has the block's requests once it ends."""
        first, requests = len(self.requests), []
        yield requests
        requests += self.requests[first:]

    def admit(self, request):
        self.requests.append(request)
        for hold in self._holds:
            if hold.wants(request):
                with self._lock:
                    if all(request.call != other.call for other in hold.seen):
                        hold.seen.append(request)
                    is_held = any(request.call == other.call for other in hold.seen[: hold.count])
                if is_held and hold.released.wait() and not hold.passes:
                    return False
        return True

    def handle_error(self, request, client_address):
        """A client was killed, or the store is down. Either way the connection just closes."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        signer = re.search(r"Credential=([^/]*)", self.headers.get("Authorization", ""))
        is_copy = "x-amz-copy-source" in self.headers
        call = self.headers["amz-sdk-invocation-id"]
        is_conditional = self.command == "PUT" and any(name in self.headers for name in _CONDITIONS)
        key, access_key = unquote(path[1:]), signer[1] if signer else ""
        request = Request(self.command, key, query, access_key, is_copy, call, is_conditional)
        if not self.server.admit(request):
            self.close_connection = True
            return
        if refusal := self.server.refusal(request):
            status, headers, answer = refusal[0], {}, f"<Error><Code>{refusal[1]}</Code></Error>".encode()
        else:
            status, headers, answer = self.ask_store(body)
        request.sent = len(answer)
        if fault := self.server.fault(request):
            status, headers, answer = fault, {}, b""
        if self.command != "HEAD" or fault:
            headers["Content-Length"] = str(len(answer))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def ask_store(self, body):
        store = http.client.HTTPConnection("127.0.0.1", self.server.store_port)
        try:
            with suppress(BrokenPipeError, ConnectionResetError):  # It may refuse without reading the body.
                store.request(self.command, self.path, body, self.headers_for_store(body))
            response = store.getresponse()
            headers = {k: v for k, v in response.getheaders() if k not in ("Transfer-Encoding", "Connection")}
            return response.status, headers, response.read()
        finally:
            store.close()

    def headers_for_store(self, body):
        # Host stays as it is, since the signature covers it.
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        kept = {name: value for name, value in headers.items() if name not in self.server.ignored_headers}
        if self.command != "PUT" or kept == headers:
            return headers
        from botocore import auth, awsrequest, credentials

        # The signature covered the dropped headers too.
        request = awsrequest.AWSRequest("PUT", self.server.url + self.path, kept, body)
        auth.S3SigV4Auth(credentials.Credentials(*self.server.keys), "s3", "us-east-1").add_auth(request)
        return dict(request.headers)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
