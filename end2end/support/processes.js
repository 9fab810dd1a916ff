// Starts Nixie, the sandbox and the emulators on loopback, and stops them again.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** @typedef {Record<string, string | undefined>} Env */

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const TOOLS = process.env.NIXIE_TOOLS ?? join(homedir(), ".cache/nixie");
const BUILD = join(process.env.CARGO_TARGET_DIR ?? join(ROOT, "target"), process.env.NIXIE_PROFILE ?? "debug");
export const NIXIE = process.env.NIXIE_BINARY ?? join(BUILD, "nixie");

/** @type {(() => unknown)[]} */
const cleanups = [];

export async function stopAll() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** @param {() => unknown} cleanup */
export function onStop(cleanup) {
  cleanups.push(cleanup);
}

export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "nixie-test-"));
  onStop(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** @returns {Promise<number>} */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Dummy keys, and a data directory of its own.
 * @param {string} endpoint
 * @returns {Env}
 */
export function account(endpoint) {
  const home = scratch();
  return {
    PATH: process.env.PATH,
    HOME: home,
    NIXIE_DATA_DIR: join(home, "data"),
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_REGION: "eu-west-1",
    AWS_ENDPOINT_URL: endpoint,
    AWS_EC2_METADATA_DISABLED: "true",
    DOCKER_HOST: "unix:///nonexistent",
  };
}

/**
 * @template T
 * @param {() => T | Promise<T>} check
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(check) {
  const seconds = 300;
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(25)) {
    const result = await Promise.resolve().then(check).catch(() => null);
    if (result) return result;
  }
  throw new Error(`still waiting after ${seconds} s for ${check}`);
}

/**
 * Starts a server, and waits until `url` answers.
 * @param {string} command
 * @param {string[]} args
 * @param {Env} env
 * @param {string} url
 * @param {NodeJS.Signals} [signal]
 */
export async function start(command, args, env, url, signal = "SIGTERM") {
  const child = spawn(command, args, { env, cwd: env.HOME, stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  const server = {
    pid: child.pid ?? 0,
    log: "",
    stop: async () => {
      child.kill(signal);
      await exited;
    },
  };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (server.log += text));
  onStop(server.stop);
  await until(async () => child.exitCode !== null || Boolean(await fetch(url)));
  if (child.exitCode !== null) throw new Error(`${command} exited: ${server.log}`);
  return server;
}

/**
 * Runs a command to its end.
 * @param {string} command
 * @param {string[]} args
 * @param {Env} env
 * @param {(pid: number) => void} [started]
 */
export async function run(command, args, env, started) {
  const child = spawn(command, args, { env, cwd: env.HOME, stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (text) => (output.stdout += text));
  child.stderr.on("data", (text) => (output.stderr += text));
  started?.(child.pid ?? 0);
  const [code] = await once(child, "close");
  return { code, ...output };
}

export async function sandbox() {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const { pid } = await start(join(BUILD, "nixie-sandbox"), [String(port)], {}, `${url}/_sandbox/`);
  /** @type {(command: string, request?: object) => Promise<any>} */
  const control = async (command, request = {}) => {
    const response = await fetch(`${url}/_sandbox/${command}`, { method: "POST", body: JSON.stringify(request) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  return { url, pid, control };
}

export async function ministack() {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const settings = { BIND_HOST: "127.0.0.1", MINISTACK_HOST: "127.0.0.1", GATEWAY_PORT: String(port) };
  const env = { ...account(url), ...settings, SFTP_ENABLED: "0", IOT_MTLS_ENABLED: "0" };
  await start(join(TOOLS, "ministack/bin/ministack"), [], env, `${url}/_ministack/health`);
  return url;
}

/**
 * @param {Env} env
 * @param {{command?: string, config?: string, port?: number}} [options]
 */
export async function serve(env, { command = "serve", config, port } = {}) {
  const listen = `127.0.0.1:${port ?? (await freePort())}`;
  if (config) writeFileSync((env.NIXIE_CONFIG = join(scratch(), "nixie.toml")), config);
  const server = await start(NIXIE, [command, "--listen", listen], env, `http://${listen}/healthz`);
  return Object.assign(server, { url: `http://${listen}` });
}

export function demo() {
  return serve(account("http://127.0.0.1:9"), { command: "demo" });
}
