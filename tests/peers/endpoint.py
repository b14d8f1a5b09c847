"""An HTTP endpoint on loopback, run in a test's folder. With an argument it uses TLS, and with `mutual` it wants a client's certificate.

It writes its port to `port`, and each request as a line of JSON to `requests`. The file `answer`
holds the status to answer with and perhaps one header, or `nothing`, or `endless`.
The file `body`, if there is one, is sent with that answer.
"""

import http.server
import json
import ssl
import sys
import threading
from pathlib import Path


def signature(handler, body):
    """What botocore makes of the same request."""
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names = handler.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    headers = {name: handler.headers[name] for name in names}
    request = AWSRequest("POST", f"http://{handler.headers['Host']}{handler.path}", headers, body)
    request.context["timestamp"] = handler.headers["X-Amz-Date"]
    service = handler.headers["Authorization"].split("/")[3]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials("AKID", "hunter2"), service, "eu-west-1")
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, *header = Path("answer").read_text().split() if b"bad" in body else ["200"]
        seen = {name.lower(): value for name, value in self.headers.items()}
        seen |= {"body": body.decode()}
        if "x-amz-date" in seen:
            seen["expected"] = signature(self, body)
        with Path("requests").open("a") as requests:
            requests.write(json.dumps(seen) + "\n")
        if status == "nothing":
            threading.Event().wait()
        self.send_response(500 if status == "endless" else int(status))
        if header:
            self.send_header(*header)
        self.end_headers()
        if b"bad" in body and Path("body").exists():
            self.wfile.write(Path("body").read_bytes())
        while status == "endless":
            self.wfile.write(b"on and on " * 1000)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 1:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    if sys.argv[1] == "mutual":
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations("ca.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
Path("port").write_text(f"{server.server_port}\n")
server.serve_forever()
