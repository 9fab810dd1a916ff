// The contract suite against a second emulator. It needs Python 3.13 and 400 MB, so `scripts/second-opinion` runs it apart.

import { join } from "node:path";

import { contract } from "./support/contract.js";
import { TOOLS, account, freePort, scratch, start, stopAll } from "./support/processes.js";

const listen = `127.0.0.1:${await freePort()}`;
const url = `http://${listen}`;
const env = {
  ...account(url),
  GATEWAY_SERVER: "hypercorn",
  GATEWAY_LISTEN: listen,
  LOCALEMU_HOST: listen,
  SQS_ENDPOINT_STRATEGY: "path",
  OVERRIDE_IN_DOCKER: "0",
  DOCKER_BRIDGE_IP: "127.0.0.1",
  DOCKER_CMD: "/bin/false",
  DISABLE_EVENTS: "1",
  SKIP_INFRA_DOWNLOADS: "1",
  SKIP_SSL_CERT_DOWNLOAD: "1",
  FILESYSTEM_ROOT: scratch(),
  SERVICES: "sqs,sns,logs,cloudwatch,lambda,iam,sts,s3",
};
try {
  await start(join(TOOLS, "localemu/bin/python"), ["-m", "localemu.runtime.main"], env, `${url}/_localemu/health`, "SIGKILL");
  await contract(url, []);
  console.log("The contract holds against localemu.");
} finally {
  await stopAll();
}
