//! What is known of particular libraries, as rows of data.

use std::sync::LazyLock;

use regex::Regex;

/// Errors that hold one error for each failed record of a batch.
const BATCH_WRAPPERS: [&str; 5] = [
    "BatchProcessingError",
    "FullBatchFailureError",
    "BatchProcessingException",
    "FullBatchFailureException",
    "SQSBatchProcessingException",
];

/// Types that say nothing, and are left out of a title.
pub(super) const EMPTY_KINDS: &[&str] = &[
    "errorString",
    "wrapError",
    "wrapErrors",
    "joinError",
    "withStack",
    "withMessage",
    "fundamental",
    "Diagnostic",
    "Object",
    "String",
    "string",
    "object",
];

/// Types that any failure may be wrapped in. Their message is read as a chain of its own.
pub(super) const GENERAL_KINDS: &[&str] = &[
    "Error",
    "Exception",
    "RuntimeException",
    "RuntimeError",
    "StandardError",
    "Throwable",
    "ExecutionException",
    "CompletionException",
    "InvocationTargetException",
    "TargetInvocationException",
    "AggregateException",
    "AggregateError",
    "ListenerExecutionFailedException",
    "HandlerFailedException",
    "Runtime.UnhandledPromiseRejection",
    "UnhandledPromiseRejection",
    "RetryError",
    "ClientError",
];

/// Messages that stand for any of several errors. Without the one inside, they are no cause.
pub(super) const HOLLOW_MESSAGES: &[&str] = &[
    "fetch failed",
    "[object object]",
    "any { .. }",
    "see inner exception for details",
];

/// Python code catches these to choose what to do next, so one that is only the context of another may be no fault.
pub(super) const LOOKUP_KINDS: &[&str] = &[
    "KeyError",
    "IndexError",
    "AttributeError",
    "StopIteration",
    "ImportError",
    "ModuleNotFoundError",
    "DoesNotExist",
];

/// Parts of a frame that show it to be a library's or the language's.
pub(super) const LIBRARY_FRAMES: &[&str] = &[
    "node_modules/",
    "node:",
    "<anonymous>",
    "site-packages/",
    "dist-packages/",
    "/lib/python",
    "/var/runtime/",
    "/var/lang/",
    "/gems/",
    "/lib/ruby/",
    "/vendor/",
    "/pkg/mod/",
    "/go/src/",
    "aws-lambda-go",
    "/.cargo/",
    "/rustc/",
    "/pydantic/",
    "/botocore/",
    "aws_lambda_powertools/",
];
pub(super) const LIBRARY_FUNCTIONS: &[&str] = &[
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "kotlin.",
    "scala.",
    "org.springframework.",
    "org.apache.",
    "com.fasterxml.",
    "com.amazonaws.",
    "software.amazon.",
    "io.netty.",
    "System.",
    "Microsoft.",
    "Amazon.",
    "Newtonsoft.",
    "runtime.",
    "runtime/",
    "panic",
    "Promise.",
    "new ",
];

/// A pattern for a library's wording, and how to say what matters in it first. `$kind` becomes the error's type.
const REWORDINGS: &[(&str, &str)] = &[
    // botocore
    (
        r"^An error occurred \((?<kind>[A-Za-z][\w.]*)\) when calling the (\w+) operation[^:]*: (.*)",
        "$2: $3",
    ),
    (
        r"^An error occurred \((\d+)\) when calling the (\w+) operation[^:]*: (.*)",
        "$2: status $1 $3",
    ),
    // The AWS SDKs for Go and Java
    (
        r"operation error [\w ]+: (\w+), .*?(?:api error |, )(?<kind>[A-Z]\w+): ([^\n]*)$",
        "$1: $3",
    ),
    (
        r"^(.*?) \(Service: \w+[,;] Status Code: (\d+)[,;].*",
        "$1 (status $2)",
    ),
    (
        r"\bis not authorized to perform: (\S+)",
        "not authorized to perform $1",
    ),
    // pydantic
    (
        r"^\d+ validation errors? for [^\n]+\n(\S+)\n +([^\n]*?) ?[\[(]type=",
        "$1: $2",
    ),
    (
        r"^\d+ validation errors? for ([^\n]+)\n +([^\n]*?) ?\[type=",
        "$1: $2",
    ),
    // jsonschema
    (
        r"^([^\n]*)\n(?s:.*)\nOn instance(?:\[[^\]]+\])*\['(\w+)'\]:",
        "$2: $1",
    ),
    // marshmallow and Django
    (
        r#"^\{(?:'\w+': \{)*'(\w+)': \[(?:ErrorDetail\(string=)?['"]([^'"]+)"#,
        "$1: $2",
    ),
    // Zod
    (
        r#"^\[\s*\{(?s:.*?)"path": ?\[[^\]]*?"(\w+)"\s*\](?s:.*?)"message": ?"((?:[^"\\]|\\.)*)""#,
        "$1: $2",
    ),
    // Jackson
    (
        r#"^([^\n]*)(?s:.*)\(through reference chain: .*\["(\w+)"\]\)"#,
        "$2: $1",
    ),
    // .NET's AggregateException, and Rebus
    (
        r"^(?:One or more errors occurred\.|\d+ unhandled exceptions?) \((.*?)\)(?: \(|$|\n)",
        "$1",
    ),
    // Symfony
    (r#"^Handling "[^"]+" failed: (.*)"#, "$1"),
    // Rust
    (r"^thread '[^\n]* panicked at [^\n]*:\n(.*)", "$1"),
    // Monolog
    (
        r"^\[object\] \((?:.*, )?(?<kind>[\w\\]+)\(code: \w+\): (.*?) at /",
        "$2",
    ),
    // Ruby, and those who log as it does
    (
        r"^([^\n]*) \((?<kind>[A-Z][\w:]*(?:Error|Exception|Timeout))\)$",
        "$1",
    ),
    (r"^[^:\n]*\((?<kind>[A-Z][a-z]+[A-Z]\w*)\): (.*)", "$2"),
    // Rust's Debug form
    (
        r#"^Diagnostic \{ error_type: "[^"]*", error_message: "((?:[^"\\]|\\.)*)""#,
        "$1",
    ),
    (
        r#"^(?:(?<kind>[A-Z]\w*)\()?"((?:[^"\\]|\\.)*)"(?:, line: \d+, column: \d+)?\)?$"#,
        "$2",
    ),
    (r"^(?<kind>[A-Z]\w+) \{ (.*) \}$", "$2"),
    // A response's body
    (
        r#"^([^{\n]*)\{[^\n]*?"(?:code|error_code|errorCode)": ?"([\w.-]+)""#,
        "$1$2",
    ),
    (
        r#"^([^{\n]*)\{[^\n]*?"(?:message|error|detail)": ?"((?:[^"\\]|\\.)*)""#,
        "$1$2",
    ),
];

pub(super) static REWORDING: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let compile = |&(pattern, wording)| (Regex::new(pattern).expect("a valid pattern"), wording);
    REWORDINGS.iter().map(compile).collect()
});

/// Words with which a handler says that something failed, and not what.
pub(super) const FILLER: &str = "a after again all an and at attempt attempts back batch be been below being by \
    callback can cannot caught consume consumer consuming could couldn't dead deleted deleting did dlq during e encountered \
    err error errors errored event exceeded exception execute executing execution fail failed failing failure failures \
    fatal for from function gave giving got handle handled handler handling has id in individual invocation invoke is it item \
    items job later leaving left letter listener logged max message messageid messages method more moved ms msg nack nacked next not \
    occurred of on one oops or panicked problem process processed processing processor queue raised reason receive \
    received record records redelivered redelivery requeue requeued requeueing retried retries retry retrying returned \
    returning run running s seconds see separately skipped skipping something sqs stays task the there this threw thrown to \
    unable uncaught unexpected unhandled up user was went when while will with work worker wrong";

pub(super) fn is_batch_wrapper(kind: &str) -> bool {
    BATCH_WRAPPERS.iter().any(|wrapper| kind.ends_with(wrapper))
}

/// Whether a batch's wrapper is among the errors of this trace.
pub(crate) fn wraps_a_batch(trace: &str) -> bool {
    let mut heads = trace.lines().filter_map(|line| line.split_once(": "));
    heads.any(|(kind, _)| is_batch_wrapper(kind))
}

pub(super) fn is_own_frame(function: &str, file: &str) -> bool {
    let in_library = LIBRARY_FRAMES.iter().any(|part| file.contains(part));
    !in_library
        && !LIBRARY_FUNCTIONS
            .iter()
            .any(|start| function.starts_with(start))
}
