// An OAuth 2 token server on loopback, run in a test's folder: node tokens.mjs FOLDER-WITH-NODE_MODULES
//
// It writes its port to `token-port`, and a line for each token to `tokens`. It knows the client `rowcall`, with the
// secret `hunter2 +/%`. The file `life` holds how many seconds a token lasts, and then how many the server says it does.

import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const { OAuth2Server } = await import(createRequire(`${process.argv[2]}/`).resolve("oauth2-mock-server"));

const life = () => (existsSync("life") ? readFileSync("life", "utf8") : "3600 3600").split(" ").map(Number);

function credentials(request) {
  const basic = request.headers.authorization?.replace("Basic ", "");
  const pair = basic && new URLSearchParams(`id=${Buffer.from(basic, "base64").toString().replace(":", "&secret=")}`);
  return pair ? ["header", pair.get("id"), pair.get("secret")] : ["body", request.body.client_id, request.body.client_secret];
}

const server = new OAuth2Server();
await server.issuer.keys.generate("RS256");
server.service.on("beforeTokenSigning", (token) => {
  token.payload.exp = Math.ceil(Date.now() / 1000 + life()[0]);
});
server.service.on("beforeResponse", (response, request) => {
  const [place, id, secret] = credentials(request);
  if (id === "rowcall" && secret === "hunter2 +/%" && request.body.grant_type === "client_credentials") {
    response.body.expires_in = life()[1];
    appendFileSync("tokens", `${place} ${request.body.audience ?? "-"} ${response.body.access_token}\n`);
  } else {
    response.statusCode = 401;
    response.body = { error: "invalid_client", error_description: `${secret} is not the secret of ${id}, in ${request.headers.authorization}` };
  }
});
await server.start(0, "127.0.0.1");
writeFileSync("token-port", `${server.address().port}\n`);
