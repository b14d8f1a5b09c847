//! A script that stays up. It reads each firing from its standard input, and answers on the pipe that ROWCALL_ANSWER names.

use std::io::{Read, Seek};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::output::ScriptOutput;
use super::payload::{Payload, PayloadLayout};
use super::script::{self, LINGER, ScriptDestination};
use super::{Destination, FiringRequest, FiringResult, expiry, report};
use crate::config::DeliveryGuarantee;
use crate::model::{DestinationAnswer, ErrorContext, Finding, Outcome, RefusedRow, Result};
use crate::platform::{AnswerPipe, GRACE, ProcessGroup, ScriptUser};

/// How long the last words of a worker that fails a firing get to arrive.
const LAST_WORDS: Duration = Duration::from_millis(2);

/// As many as there have been firings at once.
pub struct WorkerPool {
    script: ScriptDestination,
    idle: Mutex<Vec<Worker>>,
}

struct Worker {
    group: ProcessGroup,
    user: Option<ScriptUser>,
    input: ChildStdin,
    answers: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    output: Arc<ScriptOutput>,
    following: AbortOnDropHandle<()>,
    has_answered: bool,
}

/// A misspelt `rejected` must not pass for a success.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WorkerReply {
    firing_id: String,
    exit: i32,
    rejected: Option<Vec<RefusedRow>>,
}

/// Why a worker is not used again.
enum WorkerFailure {
    Ended,
    Cut(DestinationAnswer),
}

fn nonsense(what: String) -> WorkerFailure {
    WorkerFailure::Cut(DestinationAnswer::new(Outcome::Failed, format!("the worker {what}")))
}

fn ended_silently(how: &str) -> String {
    format!("the worker ended without answering ({how})")
}

impl WorkerPool {
    pub fn new(script: ScriptDestination) -> Self {
        Self { script, idle: Mutex::default() }
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Worker>> {
        self.idle.lock().expect("no panic under the lock")
    }

    fn take_or_start(&self, firing: &str) -> Result<Worker> {
        while let Some(mut worker) = self.idle().pop() {
            match worker.group.leader.try_wait()? {
                Some(status) => tracing::warn!(
                    trigger = self.script.trigger.name,
                    "the worker has ended between firings ({status}), and is started anew"
                ),
                None => return Ok(worker),
            }
        }
        let (mut command, program) = self.script.command()?;
        let answers = AnswerPipe::attach(&mut command, program.user.as_ref())?;
        let trigger = &self.script.trigger;
        let name = uuid::Uuid::now_v7().to_string();
        command.stdin(Stdio::piped()).env("ROWCALL_WORKER", &name).env("ROWCALL_TRIGGER", &trigger.name);
        command.env("ROWCALL_ANSWER", &answers.name);
        let mut group = ProcessGroup::spawn(command, &name, None).doing(|| program.starting())?;
        let output = Arc::new(ScriptOutput::new(&trigger.name, firing));
        Ok(Worker {
            input: group.leader.stdin.take().expect("piped"),
            answers: BufReader::new(Box::new(answers.reader)),
            following: AbortOnDropHandle::new(tokio::spawn(output.follow(&mut group.leader))),
            user: program.user,
            has_answered: false,
            group,
            output,
        })
    }

    async fn fire(&self, mut worker: Worker, parcel: &FiringRequest<'_>, payload: &Payload) -> DestinationAnswer {
        let trigger = &self.script.trigger;
        let facts = parcel.facts(payload.size).into_iter().map(|(name, fact)| (name.to_owned(), fact));
        let header = format!("{}\n", serde_json::Value::Object(facts.collect()));
        worker.output.begin(parcel.firing);
        parcel.note_process(&worker.group);
        let answered = tokio::select! {
            biased;
            answered = worker.exchange(header, payload, parcel.firing) => answered,
            () = parcel.abort.cancelled() => Err(WorkerFailure::Cut(DestinationAnswer::new(Outcome::Interrupted, "stopped by rowcall"))),
            () = expiry(trigger.timeout) => Err(WorkerFailure::Cut(DestinationAnswer::new(Outcome::TimedOut, format!(
                "the worker gave no answer within {} s; it must read `payload_bytes` and no further, write one line to the pipe that ROWCALL_ANSWER names (on Unix, descriptor 3), and flush it",
                trigger.timeout.unwrap_or_default().as_secs_f64()
            )))),
        };
        let output = worker.output.clone();
        let answer = match answered {
            Ok(answer) => {
                if answer.outcome != Outcome::Success {
                    sleep(LAST_WORDS).await;
                }
                let answer = DestinationAnswer { output: output.tail(), ..answer };
                self.idle().push(Worker { has_answered: true, ..worker });
                return answer;
            }
            Err(breach) => worker.dismiss(breach, parcel).await,
        };
        DestinationAnswer { output: output.tail(), ..answer }
    }
}

impl Worker {
    async fn exchange(
        &mut self,
        header: String,
        payload: &Payload,
        firing: &str,
    ) -> Result<DestinationAnswer, WorkerFailure> {
        let mut line = Vec::new();
        let mut answers = (&mut self.answers).take(report::MAX_BYTES);
        let mut writing = std::pin::pin!(write(&mut self.input, header, payload));
        let mut written = None;
        loop {
            tokio::select! {
                biased;
                result = &mut writing, if written.is_none() => written = Some(result),
                _ = answers.read_until(b'\n', &mut line) => break,
                // What it has left in the background may keep the pipe open.
                _ = self.group.leader.wait() => {
                    timeout(LAST_WORDS, answers.read_until(b'\n', &mut line)).await.ok();
                    break;
                }
            }
        }
        if line.is_empty() {
            return Err(WorkerFailure::Ended);
        }
        let reply: WorkerReply = serde_json::from_slice(&line).map_err(|error| {
            nonsense(format!(
                "answered a line that is not like {{\"firing_id\": \"…\", \"exit\": 0}} ({})",
                report::cause_of(&error)
            ))
        })?;
        if reply.firing_id != firing {
            return Err(nonsense("answered with the ID of another firing; it must answer once for each".into()));
        } else if !matches!(written, Some(Ok(()))) {
            return Err(nonsense("answered before it had read the payload".into()));
        }
        Ok(match script::outcome_of(reply.exit) {
            Outcome::Success => report::success_but(reply.rejected.unwrap_or_default(), payload.size.rows),
            outcome => DestinationAnswer::new(outcome, format!("exit {}", reply.exit)),
        })
    }

    async fn dismiss(mut self, breach: WorkerFailure, parcel: &FiringRequest<'_>) -> DestinationAnswer {
        let answer = match breach {
            WorkerFailure::Cut(answer) => answer,
            WorkerFailure::Ended => match timeout(GRACE, self.group.leader.wait()).await {
                Ok(Ok(status)) => {
                    let DestinationAnswer { outcome, reason, .. } = script::ending(status, parcel).await;
                    let reason = ended_silently(if reason.is_empty() { "exit 0" } else { &reason });
                    DestinationAnswer::new(if outcome == Outcome::Success { Outcome::Failed } else { outcome }, reason)
                }
                _ => DestinationAnswer::new(Outcome::Failed, "the worker closed descriptor 3 without answering"),
            },
        };
        self.group.end().await;
        timeout(LINGER, self.following).await.ok();
        answer
    }

    async fn stop(self) {
        let Self { mut group, input, following, .. } = self;
        drop(input);
        timeout(GRACE, group.leader.wait()).await.ok();
        group.end().await;
        timeout(LINGER, following).await.ok();
    }
}

async fn write(input: &mut ChildStdin, header: String, payload: &Payload) -> std::io::Result<()> {
    let mut buffer = header.into_bytes();
    while (&payload.file).take(256 << 10).read_to_end(&mut buffer)? > 0 {
        input.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}

#[async_trait]
impl Destination for WorkerPool {
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        self.script.check(form).await
    }

    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let mut payload = parcel.payload().await?;
        loop {
            let worker = match self.take_or_start(parcel.firing) {
                Ok(worker) => worker,
                Err(error) => {
                    return Ok(FiringResult::of(
                        payload.size,
                        DestinationAnswer::new(Outcome::NotStarted, error.to_string()),
                    ));
                }
            };
            script::hand_over(&payload, worker.user.as_ref())?;
            // One that retires after an answer may be handed the next firing before it is gone.
            let may_be_retiring = worker.has_answered && self.script.trigger.delivery == DeliveryGuarantee::AtLeastOnce;
            let answer = self.fire(worker, parcel, &payload).await;
            if !may_be_retiring || answer.reason != ended_silently("exit 0") {
                return Ok(FiringResult::of(payload.size, answer));
            }
            payload.file.rewind()?;
        }
    }

    async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle());
        futures_util::future::join_all(idle.into_iter().map(Worker::stop)).await;
    }
}
