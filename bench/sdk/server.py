"""A Snowpipe Streaming server that counts what it is sent and throws it away.

The emulator will not do here, as it refuses the files that the SDK uploads under load. This one
checks no credentials, and listens on loopback only.
"""

import base64
import contextlib
import json
import ssl
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

DATABASE, SCHEMA, PIPE = "SC_DB", "SC_SCHEMA", "RESORT_SALES_PIPE"


@dataclass
class Received:
    wire_bytes: int = 0
    # Only of posted rows: a file does not say.
    raw_bytes: int = 0
    unknown_requests: int = 0
    # Still compressed.
    first_body: bytes = b""


def scoped_token() -> str:
    now = int(time.time())
    parts = [{"alg": "RS256", "typ": "JWT"}, {"iss": "bench", "sub": "bench", "iat": now, "exp": now + 3600}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
    return ".".join([*encoded, "c2ln"])


def pipe_info(port: int) -> dict[str, object]:
    stage = {
        "location_type": "S3",
        "expiry_time_ms": int(time.time() * 1000) + 3_600_000,
        "location": "bench/bench/",
        "region": "us-west-2",
        "bucket_name": "bench",
        "path_prefix": "bench/",
        "use_s3_regional_url": False,
        "storage_endpoint": f"127.0.0.1:{port}",
        "creds": {"AWS_KEY_ID": "none", "AWS_SECRET_KEY": "none", "AWS_TOKEN": "none"},
    }
    encryption = {"pipe_key": base64.b64encode(bytes(32)).decode(), "pipe_key_id": 1, "diversifier": "bench"}
    return {
        "rowset_stage_location": stage,
        "durable_stage_location": stage,
        "encryption_info": encryption,
        "parameter_overrides": {},
    }


ELASTIC_STATUS = {
    "database_name": DATABASE,
    "schema_name": SCHEMA,
    "pipe_name": PIPE,
    "channel_name": "ELASTIC",
    "channel_status_code": "SUCCESS",
    "last_committed_offset_token": None,
    "created_on_ms": 1,
    "rows_inserted": 0,
    "rows_parsed": 0,
    "rows_error_count": 0,
    "last_error_offset_upper_bound": None,
    "last_error_message": None,
    "last_error_timestamp": None,
    "snowflake_avg_processing_latency_ms": None,
}


class Server(ThreadingHTTPServer):
    def __init__(self, folder: Path) -> None:
        """Makes a key, which also serves clients as their login, and a certificate in `folder`."""
        self.key, self.certificate = key, certificate = folder / "key.pem", folder / "certificate.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1"
        request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.received = Received()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take_received(self) -> Received:
        with self.lock:
            received, self.received = self.received, Received()
        return received


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        # The client hung up.
        with contextlib.suppress(OSError):
            super().handle()

    def answer(self, path: str, body: bytes) -> object:
        received = self.server.received
        if path.endswith("/hostname"):
            # Clients add the port of the account's URL themselves.
            return "127.0.0.1"
        if path.endswith("/oauth/token"):
            return scoped_token()
        if path.endswith(":pipe-info"):
            return pipe_info(self.server.server_port)
        if path.endswith(":bulk-channel-status"):
            return {"channel_statuses": {"ELASTIC": ELASTIC_STATUS}}
        if path.endswith("/filebuffer"):
            return {"next_continuation_token": "0_1"}
        if path.endswith("/rows"):
            received.wire_bytes += len(body)
            received.raw_bytes += int(self.headers["x-snowflake-uncompressed-content-length"])
            received.first_body = received.first_body or body
            return {"message": "OK", "next_continuation_token": ""}
        # Stands in for the cloud storage that the SDK uploads to.
        if self.command == "PUT":
            received.wire_bytes += len(body)
            return ""
        received.unknown_requests += 1
        return None

    def serve(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            reply = self.answer(urlsplit(self.path).path, request)
        body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(404 if reply is None else 200)
        self.send_header("Content-Type", "text/plain" if isinstance(reply, str) else "application/json")
        self.send_header("ETag", '"bench"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = serve


if __name__ == "__main__":
    print("listening at", Server(Path(sys.argv[1])).url, flush=True)
    threading.Event().wait()
