"""A partner's API on loopback, run in a test's folder. It keeps its connections open.

It writes its port to `port`, and each request as a line of JSON to `requests`. It answers:

- 503 while there is a file `down`, and nothing at all once if there is a file `hang-up`;
- 401 if there is a file `secret`, and the standardwebhooks package finds no signature by it;
- 413 to a body of more bytes than the file `limit` says, or than a mebibyte;
- 431 to more than 8 KiB of headers;
- 422 to a body that holds the text of the file `refuse`.
"""

import http.server
import json
import time
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError


def setting(name):
    return Path(name).read_text() if Path(name).exists() else None


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def status(self, body):
        if setting("down") is not None:
            return 503
        try:
            if secret := setting("secret"):
                Webhook(secret).verify(body, dict(self.headers))
        except WebhookVerificationError:
            return 401
        if len(body) > int(setting("limit") or 1 << 20):
            return 413
        if len(str(self.headers)) > 8192:
            return 431
        return 422 if (refused := setting("refuse")) and refused.encode() in body else 200

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if setting("hang-up") is not None:
            Path("hang-up").unlink()
            self.close_connection = True
            return
        seen = {name.lower(): value for name, value in self.headers.items()}
        seen |= {"method": self.command, "path": self.path, "from": self.client_address[1], "at": time.time()}
        seen |= {"status": self.status(body), "body": body.decode()}
        with Path("requests").open("ab", buffering=0) as requests:
            requests.write(json.dumps(seen).encode() + b"\n")
        self.send_response(seen["status"])
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_PUT = do_PATCH = do_POST


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
Path("port").write_text(f"{server.server_port}\n")
server.serve_forever()
