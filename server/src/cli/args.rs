//! The command line's grammar.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};
use engine::Format;
use model::{JobId, Place, Rate, Role, Selection};

/// A dashboard for Amazon SQS queues and their dead-letter queues.
///
/// QUEUE is a name, URL or ARN. AWS is reached through the standard chain: AWS_PROFILE, AWS_REGION, roles, SSO.
/// Exit status: 0 all done, 1 none done, 2 wrong usage or a question with no terminal, 3 done in part.
#[derive(Parser)]
#[command(name = "nixie", version)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON Lines, and nothing else, on standard output
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub json: bool,
    /// Where the store is kept
    #[arg(
        long,
        global = true,
        env = "NIXIE_DATA_DIR",
        value_name = "DIR",
        help_heading = "Everywhere"
    )]
    pub data_dir: Option<PathBuf>,
    /// A TOML configuration file
    #[arg(
        long,
        global = true,
        env = "NIXIE_CONFIG",
        value_name = "FILE",
        help_heading = "Everywhere"
    )]
    pub config: Option<PathBuf>,
    /// Which configured account, when there are several
    #[arg(long, global = true, value_name = "NAME", help_heading = "Everywhere")]
    pub account: Option<String>,
    /// Forbid every change; scans are still allowed
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub read_only: bool,
}

#[derive(clap::Args)]
pub struct Listen {
    /// [default: 127.0.0.1:7878]
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,
    /// Open it in a browser
    #[arg(long)]
    pub open: bool,
}

#[derive(clap::Args)]
#[group(id = "selection", multiple = false)]
pub struct Select {
    /// Every message
    #[arg(long)]
    all: bool,
    /// The messages that match, as in: acme $.amount>100 age<2h cause:ID
    #[arg(long = "where", value_name = "QUERY", allow_hyphen_values = true)]
    query: Option<String>,
    /// This message; repeat for more
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<String>,
}

impl Select {
    pub fn selection(self) -> Option<Selection> {
        let ids = (!self.ids.is_empty()).then_some(Selection::Ids(self.ids));
        ids.or(self.query.map(Selection::Where))
            .or(self.all.then_some(Selection::All))
    }
}

#[derive(clap::Args, Clone)]
pub struct Consent {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Stop at the preview
    #[arg(long)]
    pub dry_run: bool,
    /// Why, for the audit trail
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(clap::Args)]
pub struct Read {
    pub queue: String,
    #[command(flatten)]
    pub select: Select,
    /// queue, custody or archive
    #[arg(long, default_value = "queue", value_name = "PLACE")]
    pub from: Place,
    /// Read a queue that has a consumer without asking
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(clap::Args)]
pub struct Change {
    pub queue: String,
    #[command(flatten)]
    pub select: Select,
    /// queue, custody or archive
    #[arg(long, default_value = "queue", value_name = "PLACE")]
    pub from: Place,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(clap::Args)]
pub struct Pace {
    /// Messages a second, or max [default: 50 towards a consumer]
    #[arg(long, value_name = "N|max")]
    pub rate: Option<Rate>,
    /// The group for messages that have none and go to a FIFO queue
    #[arg(long, value_name = "ID")]
    pub group: Option<String>,
}

#[derive(clap::Args)]
pub struct Deliver {
    /// A queue, or a function's ARN [default: each message's own source]
    #[arg(long, value_name = "QUEUE")]
    pub to: Option<String>,
    #[command(flatten)]
    pub pace: Pace,
    /// Set a value in each payload, as in '$.tax=0'. A string stays a string; PATH:=JSON changes the type
    #[arg(long, value_name = "PATH=VALUE")]
    pub set: Vec<String>,
    /// Remove a value from each payload
    #[arg(long, value_name = "PATH")]
    pub remove: Vec<String>,
    /// Replace one message's decoded payload
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub payload: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the dashboard
    Serve(Listen),
    /// Run the dashboard on a simulated shop, with no AWS account
    Demo(Listen),
    /// List the queues, DLQs first
    Queues,
    /// Read a whole queue into the cache, leaving it as it was
    Scan {
        queue: String,
        /// Stop after about this many
        #[arg(long, value_name = "N")]
        sample: Option<u64>,
        /// Read a queue that has a consumer without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// List a queue's messages
    Messages(Read),
    /// Search every DLQ, scanning them as needed
    Find {
        #[arg(allow_hyphen_values = true)]
        query: String,
    },
    /// Show one message: why it failed, its payload, and each try's log lines
    Show {
        queue: String,
        id: String,
        /// queue, custody or archive
        #[arg(long, default_value = "queue", value_name = "PLACE")]
        from: Place,
    },
    /// Group a DLQ's messages by why they failed
    Causes {
        #[command(flatten)]
        read: Read,
        /// Print Markdown for the incident channel
        #[arg(long)]
        markdown: bool,
        /// Group by task, source, group, shape, a $.path or attr.NAME instead
        #[arg(long, value_name = "FIELD", conflicts_with = "markdown")]
        by: Option<String>,
    },
    /// Leave a note on a cause; an empty one removes it
    Note {
        queue: String,
        cause: String,
        text: String,
        #[arg(long, default_value = "")]
        owner: String,
    },
    /// Send messages back to where they failed
    Redrive {
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        deliver: Deliver,
        /// Send this many first, spread over the causes, and watch them
        #[arg(long = "try", value_name = "N")]
        try_first: Option<u32>,
        /// Go on if the logs show the whole sample processed
        #[arg(long = "continue", requires = "try_first")]
        auto_continue: bool,
        /// Wait while the destination has more than this many waiting
        #[arg(long, value_name = "N")]
        max_backlog: Option<u32>,
        /// Do not pause when messages come back
        #[arg(long)]
        ignore_returns: bool,
    },
    /// Remove messages, keeping them in the archive
    Delete(Change),
    /// Put the messages that a job removed back in their queue
    Restore {
        job: JobId,
        #[command(flatten)]
        select: Select,
        #[command(flatten)]
        consent: Consent,
    },
    /// Send copies of messages to another queue
    Copy {
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        deliver: Deliver,
    },
    /// Move messages between a DLQ and Nixie's own store
    #[command(subcommand)]
    Custody(Custody),
    /// Remove payloads from the archive or custody for good
    Erase(Change),
    /// Have SQS destroy everything in a queue, keeping no copy
    Purge {
        queue: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Have SQS itself move a whole DLQ, keeping no copy
    MoveTask {
        queue: String,
        #[arg(long, value_name = "QUEUE")]
        to: Option<String>,
        #[arg(long, value_name = "N|max")]
        rate: Option<Rate>,
        /// Start none, and list the queue's move tasks, whoever started them
        #[arg(long, conflicts_with_all = ["to", "rate"])]
        list: bool,
        /// Cancel the one that is running, whoever started it
        #[arg(long, conflicts_with_all = ["to", "rate", "list", "dry_run", "reason"])]
        cancel: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Pause, resume or cap a queue's Lambda trigger
    Trigger {
        queue: String,
        /// pause, resume, uncap, or the most concurrent invocations
        #[arg(value_parser = super::changes::trigger_change)]
        change: model::TriggerChange,
        /// Which trigger, when the queue has several
        #[arg(long)]
        function: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Write messages to standard output
    Export {
        #[command(flatten)]
        read: Read,
        /// jsonl, which is lossless, or csv
        #[arg(long, default_value = "jsonl")]
        format: Format,
    },
    /// Send every message in a file: an export, AWS's JSON, a JSON array, or CSV with a body column
    Import {
        queue: String,
        file: PathBuf,
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        consent: Consent,
    },
    /// Send a new message
    Send {
        queue: String,
        /// Repeat for a batch
        #[arg(long, required = true, value_name = "TEXT", allow_hyphen_values = true)]
        body: Vec<String>,
        /// As in tenant=acme or count:Number=3; Binary values are in base64
        #[arg(long = "attribute", value_name = "NAME[:TYPE]=VALUE")]
        attributes: Vec<String>,
        #[arg(long, value_name = "SECONDS")]
        delay: Option<i32>,
        #[arg(long, value_name = "ID")]
        deduplication_id: Option<String>,
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        consent: Consent,
    },
    /// List the jobs, or act on one
    Jobs {
        #[command(subcommand)]
        command: Option<Jobs>,
    },
    /// List who scanned or changed what
    Audit { words: Vec<String> },
    /// List a function's recent invocations, from its logs
    Invocations {
        function: String,
        #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
        since: Duration,
        /// Only those with this text in a line
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "",
            hide_default_value = true
        )]
        grep: String,
        /// Only those that failed
        #[arg(long)]
        failed: bool,
    },
    /// Check the configuration of queues and their consumers; exits 3 on an error
    Check,
    /// Try each account and permission
    Doctor,
    /// Print the least IAM policy for this configuration
    IamPolicy {
        /// Optional features to allow as well
        #[arg(long, value_delimiter = ',', value_parser = ["purge", "move-tasks", "replay", "triggers", "insights", "s3", "kms"])]
        with: Vec<String>,
    },
    /// Manage sign-in tokens
    #[command(subcommand)]
    Token(Token),
    /// End every browser session of a person
    SignOut { name: String },
    /// Copy the durable store to a new file, even while Nixie runs
    Backup { file: PathBuf },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum Custody {
    /// Take messages out of the DLQ; then use --from custody to search or redrive them
    Take(Change),
    /// Put them back in the DLQ
    PutBack(Change),
}

#[derive(Subcommand)]
pub enum Jobs {
    /// List each message's result
    Show { job: JobId },
    /// Go on with a job that stopped, or try again what failed
    Resume {
        job: JobId,
        #[arg(long, value_name = "N|max")]
        rate: Option<Rate>,
        /// Wait while the destination has this many messages waiting
        #[arg(long, value_name = "N")]
        max_backlog: Option<u32>,
        /// Send the rest although the sample could not be sent
        #[arg(long)]
        skip_sample: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Stop a job; what is done stays done
    Cancel {
        job: JobId,
        /// Accepted for symmetry: cancelling never asks
        #[arg(long, short, hide = true)]
        yes: bool,
    },
    /// Change a running job's rate
    Rate { job: JobId, rate: Rate },
    /// Change the backlog at which a running job waits
    Backlog {
        job: JobId,
        /// Leave it out to lift the limit
        limit: Option<u32>,
    },
    /// Wait to see whether a redrive's messages are processed or come back
    Follow { job: JobId },
}

#[derive(Subcommand)]
pub enum Token {
    /// Make a token and print it, once
    Create {
        name: String,
        /// viewer, reader or operator, on every queue; without it, only grants to token:NAME apply
        #[arg(long)]
        role: Option<Role>,
        #[arg(long, default_value = "90d", value_parser = humantime::parse_duration)]
        expires: Duration,
    },
    List,
    Revoke {
        name: String,
    },
}
