"""Google's metadata server, on a loopback port."""

from http.server import ThreadingHTTPServer

from .serving import BackgroundServer, QuietHandler


class MetadataServer(BackgroundServer):
    def __init__(self, machine_type: str) -> None:
        self.body = f"projects/1234/machineTypes/{machine_type}"
        self.faults: list[int | None] = []  # for the next requests: a status, or None for silence
        self.request_count = 0
        owner = self

        class Handler(QuietHandler):
            def do_GET(self) -> None:
                owner._answer(self)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{server.server_port}"
        super().__init__(server)

    def _answer(self, request: QuietHandler) -> None:
        self.request_count += 1
        status = self.faults.pop(0) if self.faults else 200
        if status is None:
            self.closed.wait()
        elif request.headers["Metadata-Flavor"] != "Google":
            request.reply(403)
        elif request.path != "/computeMetadata/v1/instance/machine-type":
            request.reply(404)
        else:
            request.reply(status, self.body.encode() if status == 200 else b"", {"Metadata-Flavor": "Google"})
