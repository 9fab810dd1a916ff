// Copies a consumer into the tools directory, adds its advice, and runs its install step there.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { ROOT, TOOLS } from "../support/processes.js";

/** @import { Variant } from "./table.js" */

const APPS = join(ROOT, "end2end/consumers/apps");
const ADVICE_COMMENT = /^([ \t]*)\S+ ADVICE\b.*$/m;

/**
 * Every file under a directory, by its relative path.
 * @param {string} dir
 * @returns {Record<string, Buffer>}
 */
export function readTree(dir) {
  const paths = readdirSync(dir, { recursive: true, encoding: "utf8" }).sort();
  const files = paths.filter((path) => statSync(join(dir, path)).isFile());
  return Object.fromEntries(files.map((path) => [path, readFileSync(join(dir, path))]));
}

/** @param {Variant} variant */
function sources({ app, shared = [], advice }) {
  const files = readTree(join(APPS, app));
  for (const name of shared) files[name] = readFileSync(join(APPS, "shared", name));
  if (advice) {
    const plain = files[advice.file].toString();
    if (!ADVICE_COMMENT.test(plain)) throw new Error(`${app}/${advice.file} has no ADVICE comment`);
    files[advice.file] = Buffer.from(plain.replace(ADVICE_COMMENT, (_, indent) => indent + advice.line));
  }
  return files;
}

/**
 * Does nothing if these very sources are installed already.
 * @param {Variant} variant
 * @returns {string} The directory.
 */
export function install(variant) {
  const dir = join(TOOLS, "consumers", variant.name);
  const files = sources(variant);
  const digest = createHash("sha256").update(JSON.stringify([files, variant.install])).digest("hex");
  const stamp = join(dir, `installed-${digest}`);
  if (existsSync(stamp)) return dir;

  console.error(`Installing ${variant.name}`);
  rmSync(dir, { recursive: true, force: true });
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  const script = `. scripts/lib.sh; cd "$1"; ${variant.install}`;
  execFileSync("bash", ["-c", script, "install", dir], { cwd: ROOT, stdio: "inherit" });
  writeFileSync(stamp, "");
  return dir;
}
