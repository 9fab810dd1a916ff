// Copies a consumer into the tools directory, adds its advice, and runs its install step there.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { ROOT, TOOLS } from "../support/processes.js";

/** @import { Advice, Variant } from "./table.js" */

const APPS = join(ROOT, "end2end/consumers/apps");
const ADVICE_COMMENT = /^\s*\S+ ADVICE\b/;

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

/**
 * @param {string} source
 * @param {Advice} advice
 */
function advise(source, { file, line, guards }) {
  const lines = source.split("\n");
  const at = lines.findIndex((text) => (guards ? text.trim() === guards : ADVICE_COMMENT.test(text)));
  if (at < 0) throw new Error(`${file} has no ${guards ?? "ADVICE comment"}`);
  const indent = lines[at].slice(0, lines[at].search(/\S/));
  const catchBlock = file.endsWith(".py")
    ? ["try:", `    ${guards}`, "except Exception:", `    ${line}`, "    raise"]
    : ["try {", `  ${guards}`, "} catch (error) {", `  ${line}`, "  throw error;", "}"];
  lines.splice(at, 1, ...(guards ? catchBlock : [line]).map((text) => indent + text));
  return lines.join("\n");
}

/** @param {Variant} variant */
function sources({ app, shared = [], advice }) {
  const files = readTree(join(APPS, app));
  for (const name of shared) files[name] = readFileSync(join(APPS, "shared", name));
  if (advice) files[advice.file] = Buffer.from(advise(files[advice.file].toString(), advice));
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
