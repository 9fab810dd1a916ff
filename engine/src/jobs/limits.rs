//! Changing how fast a job may send, while it runs or waits.

use model::{Actor, ErrorKind, Job, JobId, Rate, Result, Role};
use rusqlite::params;

use crate::{Engine, store::json};

struct Change {
    /// Where the job's request has it.
    path: &'static str,
    value: String,
    action: &'static str,
    summary: String,
}

fn backlog_words(limit: Option<u32>) -> String {
    limit.map_or("none".into(), |limit| limit.to_string())
}

impl Engine {
    pub async fn set_rate(&self, actor: &Actor, id: JobId, rate: Rate) -> Result<Job> {
        let job = self.job_for(actor, Role::Operator, id).await?;
        let change = Change {
            path: "$.rate",
            value: json(&rate),
            action: "rate",
            summary: format!("from {} to {rate} a second", job.rate),
        };
        self.change_limit(actor, &job, change).await
    }

    /// None lifts the limit.
    pub async fn set_max_backlog(
        &self,
        actor: &Actor,
        id: JobId,
        limit: Option<u32>,
    ) -> Result<Job> {
        let job = self.job_for(actor, Role::Operator, id).await?;
        let before = backlog_words(job.max_backlog);
        let change = Change {
            path: "$.max_backlog",
            value: json(&limit),
            action: "backlog",
            summary: format!("limit from {before} to {}", backlog_words(limit)),
        };
        self.change_limit(actor, &job, change).await
    }

    async fn change_limit(&self, actor: &Actor, job: &Job, change: Change) -> Result<Job> {
        let id = job.id;
        if !job.kind.has_items() {
            return Err(ErrorKind::Conflict.error(
                format!(
                    "Job {id} is a {} job, whose limits cannot change.",
                    job.kind
                ),
                "Cancel it, and start another.",
            ));
        }
        let update = "UPDATE jobs SET request = json_set(request, ?, json(?))
            WHERE id = ? AND state NOT IN ('finished', 'failed', 'cancelled')";
        let write = self
            .store
            .durable
            .run(move |db| db.execute(update, params![change.path, change.value, id.0]));
        if write.await? == 0 {
            return Err(ErrorKind::Conflict.error(
                format!("Job {id} has ended, so its limits are only a record."),
                "If it has more to do, give new ones as you resume it.",
            ));
        }
        self.audit_job(&actor.name, change.action, job, &change.summary)
            .await?;
        self.load_job(id).await
    }
}
