"""A partner's API on loopback, run in a test's folder. It keeps its connections open.

It writes its port to `port`, and each request as a line of JSON to `requests`. It answers:

- 503 while there is a file `down`, and nothing at all once if there is a file `hang-up`;
- 401 if there is a file `secret`, and the standardwebhooks package finds no signature by it;
- 401 if there is a file `jwks` with a token server's URL for its keys, and PyJWT finds no token of that server's that still holds;
- 413 to a body of more bytes than the file `limit` says, or than a mebibyte;
- 431 to more than 8 KiB of headers;
- 422 to a body that holds the text of the file `refuse`.

If there is a file `orders`, it keeps the rows that it gets there, as JSON by their IDs. It then answers 409 to a POST
of one that it has, and 404 to a PUT or a DELETE of one that it has not. The file `delay` holds the seconds for each request.
"""

import functools
import http.server
import json
import time
from pathlib import Path

import jwt
from standardwebhooks import Webhook, WebhookVerificationError


def setting(name):
    return Path(name).read_text() if Path(name).exists() else None


@functools.cache
def keys_at(url):
    return jwt.PyJWKClient(url)


def is_valid(authorization, url):
    token = authorization.removeprefix("Bearer ")
    try:
        claims = jwt.decode(token, keys_at(url).get_signing_key_from_jwt(token).key, ["RS256"], {"verify_aud": False})
    except jwt.PyJWTError:
        return False
    return claims["scope"] == "orders.write"


def keep(method, path, body):
    orders = json.loads(setting("orders"))
    row = json.loads(body)["row"] if body else None
    key = str(row["id"]) if method == "POST" else path.rsplit("/", 1)[1]
    if (key in orders) == (method == "POST"):
        return 409 if method == "POST" else 404
    orders = {own: kept for own, kept in (orders | {key: row}).items() if kept}
    Path("orders.new").write_text(json.dumps(orders))
    Path("orders.new").replace("orders")
    return 200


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
        if (url := setting("jwks")) and not is_valid(self.headers.get("Authorization", ""), url):
            return 401
        if len(body) > int(setting("limit") or 1 << 20):
            return 413
        if len(str(self.headers)) > 8192:
            return 431
        if (refused := setting("refuse")) and refused.encode() in body:
            return 422
        return 200 if setting("orders") is None else keep(self.command, self.path, body)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(float(setting("delay") or 0))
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
        answer = {"message": f"not with {seen.get('authorization')}"} if seen["status"] == 401 else {}
        self.send_header("Content-Length", str(len(json.dumps(answer))))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_PUT = do_PATCH = do_DELETE = do_POST


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
Path("port").write_text(f"{server.server_port}\n")
server.serve_forever()
