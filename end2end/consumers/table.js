// The consumers on trial. To add one, add a directory to apps/ and an entry here.
// Its code reads SHOP_URL, and a worker's also reads QUEUE_URL. shop.js says what to call.

/**
 * @typedef {object} Consumer
 * @property {string} app Its directory in apps/, and its name.
 * @property {string} framework
 * @property {string} version
 * @property {string} logging What it logs without the advice.
 * @property {string[]} [shared] Files from apps/shared to put beside its own.
 * @property {string} install Bash, run in a copy of the directory. It may use scripts/lib.sh.
 * @property {{runtime: string, handler: string}} [lambda] How it starts, if it is a function.
 * @property {string[]} [worker] How it starts, if it is a process.
 * @property {Producer} [producer] For a framework that wraps orders in an envelope of its own.
 * @property {number} batchSize The trigger's batch size, or how many messages a worker holds at once.
 * @property {Record<string, string>} titles The four faults to plant, each with a pattern for its cause's title.
 * @property {Advice} [advice] For NAME-advised.
 * @property {Advice} [catchAdvice] For NAME-catch.
 */

/**
 * @typedef {object} Advice
 * @property {string} file
 * @property {string} line Takes the place of the file's ADVICE comment.
 * @property {string} [guards] A statement. If given, the line goes in a new catch block around it instead.
 */

/**
 * @typedef {object} Producer
 * @property {string[]} command Prints a line when it is ready, then sends each line of its input.
 * @property {(body: string) => {order_id: string}} unwrap
 */

/** @typedef {Consumer & {name: string}} Variant */

const NPM_INSTALL = "npm ci --loglevel=error --no-audit --no-fund";
const VENV_INSTALL = "python3 -m venv venv && venv/bin/pip install -q -r requirements.txt";

const PYTHON_TITLES = {
  "payments-503": "\\b503\\b|Service Unavailable",
  "out-of-stock": "OutOfStock|wanted",
  "missing-address": "address",
  "carrier-404": "\\b404\\b|Not Found",
};

// Here each outer error has one cause, and some logs hold nothing else, so its words count too.
const NODE_TITLES = {
  "payments-503": "\\b503\\b|Service Unavailable|could not charge",
  "out-of-stock": "OutOfStock|wanted",
  "missing-address": "postcode",
  "carrier-refused": "ECONNREFUSED|fetch failed",
};

/** @param {string} text */
const fromBase64Json = (text) => JSON.parse(Buffer.from(text, "base64").toString());

/** @type {Consumer[]} */
const CONSUMERS = [
  {
    app: "powertools-py",
    framework: "aws-lambda-powertools (Python)",
    version: "3.42.2",
    logging: "Each payload as it starts. Errors show only when a whole batch fails.",
    shared: ["fulfil.py"],
    install: '"$TOOLS/ministack/bin/pip" install -q --no-compile --target . -r requirements.txt',
    lambda: { runtime: "python3.12", handler: "handler.handler" },
    batchSize: 10,
    titles: PYTHON_TITLES,
    advice: {
      file: "handler.py",
      line: 'processor.failure_handler = lambda record, exception: logger.error("Record failed", message_id=record["messageId"], exc_info=exception) or BatchProcessor.failure_handler(processor, record, exception)',
    },
    catchAdvice: {
      file: "handler.py",
      line: 'logger.exception("message %s failed", record["messageId"])',
      guards: "fulfil(order)",
    },
  },
  {
    app: "powertools-ts",
    framework: "@aws-lambda-powertools/batch + logger",
    version: "2.35.0",
    logging: "Each payload once it is processed, and no record's error. Records run in parallel.",
    shared: ["fulfil.js"],
    install: NPM_INSTALL,
    lambda: { runtime: "nodejs20.x", handler: "handler.handler" },
    batchSize: 10,
    titles: NODE_TITLES,
    advice: {
      file: "handler.js",
      line: 'processor.failureHandler = (record, error) => { logger.error("Record failed", { messageId: record.messageId, error }); return BatchProcessor.prototype.failureHandler.call(processor, record, error); };',
    },
    catchAdvice: {
      file: "handler.js",
      line: 'console.error("message failed", record.messageId, error);',
      guards: "await fulfil(item);",
    },
  },
  {
    app: "celery-sqs",
    framework: "celery[sqs]",
    version: "5.7.0",
    logging: "Celery's own at INFO: the task's id with its error, then the traceback. Never the SQS id.",
    shared: ["fulfil.py"],
    install: VENV_INSTALL,
    worker: ["venv/bin/celery", "--app=tasks", "worker", "--loglevel=INFO", "--concurrency=2"],
    producer: {
      command: ["venv/bin/python", "produce.py"],
      unwrap: (body) => fromBase64Json(fromBase64Json(body).body)[0][0],
    },
    batchSize: 8,
    titles: PYTHON_TITLES,
  },
  {
    app: "sqs-consumer",
    framework: "sqs-consumer",
    version: "14.2.8",
    logging: "Each error's message, with no id, level or stack.",
    shared: ["fulfil.js"],
    install: NPM_INSTALL,
    worker: ["node", "worker.js"],
    batchSize: 1,
    titles: NODE_TITLES,
    advice: {
      file: "worker.js",
      line: 'app.on("processing_error", (error, { MessageId }) => console.error(JSON.stringify({ MessageId, error }, ["MessageId", "error", "name", "message", "stack", "cause"])));',
    },
  },
  {
    app: "go-slog",
    framework: "log/slog (Go)",
    version: "1.26.3",
    logging: "JSON. Each message's id as it arrives, and a wrapped error with only the order's id. A batch runs in parallel.",
    install: "need_go; go build -trimpath -buildvcs=false -o worker .",
    worker: ["./worker"],
    batchSize: 10,
    titles: {
      "payments-503": "\\b503\\b|Service Unavailable|charge customer",
      "out-of-stock": "out of stock|wanted",
      "missing-address": "address",
      "carrier-refused": "connection refused|book carrier",
    },
    advice: { file: "main.go", line: 'slog.Error("message failed", "message_id", message.MessageId, "err", err)' },
  },
  {
    app: "java-logback",
    framework: "logback (Java 17)",
    version: "1.2.11",
    logging: "Text with the thread's name. Each message's id as it starts, and a stack trace without it. Four threads.",
    install: 'need_java; mkdir lib; cp "${JARS[@]}" lib; javac -cp "lib/*" -d . ./*.java',
    worker: ["java", "-cp", ".:lib/*", "com.example.orders.Worker"],
    batchSize: 10,
    titles: {
      "payments-503": "\\b503\\b",
      "out-of-stock": "OutOfStock|Wanted",
      "missing-address": "[Aa]ddress|postcode",
      // The chain ends in a ClosedChannelException, which does not say what went wrong.
      "carrier-refused": "ConnectException|Connection refused",
    },
    advice: { file: "Worker.java", line: 'log.error("message {} failed", message.getMessageId(), error);' },
  },
  {
    app: "python-loguru",
    framework: "boto3 + loguru",
    version: "0.8.0",
    logging: "Each order's id as it starts, and a traceback with variables' values. Never the SQS id. One at a time.",
    shared: ["fulfil.py"],
    install: VENV_INSTALL,
    worker: ["venv/bin/python", "worker.py"],
    batchSize: 10,
    titles: PYTHON_TITLES,
    advice: { file: "worker.py", line: 'logger.exception("message {} failed", message["MessageId"])' },
  },
];

/** @type {Variant[]} */
export const VARIANTS = CONSUMERS.flatMap((consumer) => {
  const plain = { ...consumer, name: consumer.app, advice: undefined };
  const advised = { ...consumer, name: `${consumer.app}-advised` };
  const caught = { ...consumer, name: `${consumer.app}-catch`, advice: consumer.catchAdvice };
  return [plain, ...[advised, caught].filter(({ advice }) => advice)];
});
