// Sign-in against a real OpenID provider, a sub-path and an identity header behind real nginx, TLS, and the API's contract.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import Provider from "oidc-provider";

import { hydrated, launch, open, press, see } from "./support/browser.js";
import { NIXIE, TOOLS, account, freePort, onStop, run, sandbox, scratch, serve, start, stopAll, until } from "./support/processes.js";

const GRANTS = `
[[grant]]
to = "group:on-call"
role = "operator"
[[grant]]
to = "group:support"
role = "viewer"
`;

let aws, browser;
before(async () => {
  [aws, browser] = [await sandbox(), await launch()];
  await aws.control("dead-letters", { queue: "orders", dlq: "orders-dlq", count: 12, bytes: 100 });
});
after(stopAll);

/** Passes /ops/nixie/ on to Nixie, with these extra directives. */
async function nginx(port, upstream, directives) {
  const dir = scratch();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${dir}/${kind};`).join(" ");
  const server = `server { listen 127.0.0.1:${port}; location /ops/nixie/ { proxy_pass ${upstream}; ${directives} } }`;
  writeFileSync(join(dir, "nginx.conf"), `daemon off; master_process off; pid ${dir}/pid; events {} http { access_log off; ${temporary} ${server} }`);
  await start("nginx", ["-e", "stderr", "-c", join(dir, "nginx.conf")], { PATH: `${process.env.PATH}:/usr/sbin` }, `http://127.0.0.1:${port}/`);
}

async function provider(callback) {
  const issuer = `http://localhost:${await freePort()}`;
  const claims = (sub) => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: [sub] });
  const oidc = new Provider(issuer, {
    clients: [{ client_id: "nixie", client_secret: "not-a-secret", redirect_uris: [callback] }],
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    findAccount: (_, accountId) => ({ accountId, claims: () => claims(accountId) }),
    pkce: { required: () => true },
  });
  const server = oidc.listen(new URL(issuer).port, "127.0.0.1");
  await once(server, "listening");
  onStop(() => (server.closeAllConnections(), server.close()));
  return issuer;
}

test("people sign in with OpenID Connect under a sub-path, and their groups decide what they may do", async () => {
  const port = await freePort();
  const home = `http://127.0.0.1:${port}/ops/nixie/`;
  const oidc = `issuer = "${await provider(`${home}sign-in/callback`)}"\nclient_id = "nixie"\nclient_secret = "not-a-secret"\nscopes = ["groups"]`;
  const nixie = await serve(account(aws.url), { config: `server.public_url = "${home}"\n[sign_in.oidc]\n${oidc}\n${GRANTS}` });
  await nginx(port, nixie.url, "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-For $remote_addr;");

  const signIn = async (login) => {
    const { page, noise } = await open(browser, home);
    // The provider's own pages ask for a web font.
    await page.route((url) => !["127.0.0.1", "localhost"].includes(url.hostname), (route) => route.fulfill({ body: "" }));
    await page.goto("queues/orders-dlq?q=ORD-0000003");
    await page.getByRole("link", { name: "Sign in with your organisation" }).click();
    await page.locator("[name=login]").fill(login);
    await page.locator("[name=password]").fill("any");
    await press(page, "Sign-in");
    await press(page, "Continue");
    await page.waitForURL(`${home}queues/orders-dlq?q=ORD-0000003`);
    noise.length = 0;
    return { page, noise };
  };
  const { page, noise } = await signIn("on-call");
  await hydrated(page);
  await press(page, "Scan the queue");
  await press(page, "Redrive this one…");
  await press(page, "Redrive 1 message to orders");
  await page.locator(".head").getByText("Done", { exact: true }).waitFor();
  await see(page, "by on-call@example.com");
  const session = (await page.context().cookies()).find(({ name }) => name === "nixie_session");
  assert.deepEqual([session.path, session.httpOnly, noise], ["/ops/nixie", true, []]);
  await press(page, "Sign out");
  assert.equal((await fetch(`${home}api/v1/queues`, { headers: { cookie: `nixie_session=${session.value}` } })).status, 401);

  const viewer = (await signIn("support")).page;
  await see(viewer, "Settings");
  assert.equal(await viewer.getByRole("link", { name: "Messages" }).count(), 0);
  await see((await signIn("visitor")).page, "has no role");
  assert.equal((await fetch(`${home}sign-in/callback?code=x&state=y`)).status, 401);
  assert.ok(!nixie.log.includes("not-a-secret"));
});

test("a proxy's identity header counts only from the proxy's address", async () => {
  const port = await freePort();
  const home = `http://127.0.0.1:${port}/ops/nixie/`;
  const proxy = 'trusted = ["127.0.0.2/32"]\nuser_header = "X-User"\ngroups_header = "X-Groups"';
  const nixie = await serve(account(aws.url), { config: `server.public_url = "${home}"\n[sign_in.proxy]\n${proxy}\n${GRANTS}` });
  // This one strips the sub-path, and keeps nginx's default Host.
  await nginx(port, `${nixie.url}/`, "proxy_bind 127.0.0.2; proxy_set_header X-User first; proxy_set_header X-Groups staff,on-call;");
  const { page, noise } = await open(browser, home);
  await page.goto(".");
  await press(page, "Triage orders-dlq");
  await see(page, /Redrive all/);
  await page.goto("audit");
  await page.getByRole("row", { name: /first scan orders-dlq.*started/ }).waitFor();
  assert.deepEqual(noise, []);
  assert.equal((await fetch(`${nixie.url}/api/v1/queues`, { headers: { "X-User": "first", "X-Groups": "on-call" } })).status, 401);
});

test("a token signs a browser in over TLS", async () => {
  const [env, port] = [account(aws.url), await freePort()];
  await run("openssl", "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem".split(" "), env);
  Object.assign(env, { NIXIE__SIGN_IN__TOKENS: "true", NIXIE__SERVER__TLS_CERTIFICATE: "cert.pem", NIXIE__SERVER__TLS_KEY: "key.pem" });
  const token = (await run(NIXIE, ["token", "create", "first", "--role", "viewer"], env)).stdout;
  await start(NIXIE, ["serve", "--listen", `127.0.0.1:${port}`], env, aws.url);
  const { page } = await open(browser, `https://localhost:${port}`, { ignoreHTTPSErrors: true });
  await until(() => page.goto("/"));
  await page.getByLabel("Token").fill(token.trim());
  await press(page, "Sign in with the token");
  await see(page, "Needs attention");
  assert.equal((await page.context().cookies())[0].secure, true);
});

test("schemathesis finds nothing wrong with the API", async () => {
  const env = { ...account(aws.url), NIXIE__SIGN_IN__TOKENS: "true" };
  const token = (await run(NIXIE, ["token", "create", "fuzz", "--role", "operator"], env)).stdout.trim();
  const nixie = await serve(env);
  await run(NIXIE, ["delete", "orders-dlq", "--where", "$.n=1", "--yes"], env);
  await run(NIXIE, ["scan", "orders-dlq"], env);
  // Real names, so that requests get past "not found". A scan takes seconds, and is covered elsewhere.
  const names = '[parameters]\n"path.queue" = "orders-dlq"\n"body.queue" = "orders-dlq"\n"path.job" = "1"\n';
  // Values taken from answers hold times, and would make each run's requests differ.
  const seeded = ["coverage", "fuzzing"].map((phase) => `[phases.${phase}.extra-data-sources]\nresponses = false\n`);
  writeFileSync(join(env.HOME, "schemathesis.toml"), names + seeded.join(""));
  const options = ["--max-examples=20", "--seed=1", "--phases=coverage,fuzzing", "--exclude-path-regex=scans$", "--no-color"];
  // A schema cannot say which queries parse, or which fields each kind of job needs. And the wrong tokens
  // that ignored_auth sends run into the limit on failed sign-ins; the roles test covers that ground.
  const checks = ["--checks=all", "--exclude-checks=positive_data_acceptance,ignored_auth"];
  const args = ["run", `${nixie.url}/api/v1/openapi.json`, "-H", `Authorization: Bearer ${token}`, ...options, ...checks];
  const { code, stdout, stderr } = await run(join(TOOLS, "schemathesis/bin/st"), args, env);
  assert.equal(code, 0, stdout + stderr);
});
