//! Starts the gate, answers the little that it may ask, and replaces it when it dies or misbehaves.

use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use jiff::{SignedDuration, Timestamp};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use super::channel::Outgoing;
use super::ports::Ports;
use super::{Keeper, alerts, request_log};
use crate::audit::record::AlertKind;
use crate::error::{Error, Result};
use crate::link::{FromGate, GateStatus, Opened, Setup, ToGate, frame};
use crate::policy::pass::Pass;
use crate::text::printable;

const START_WAIT: Duration = Duration::from_secs(20);
/// A little more than the gate gives its own connections.
const DRAIN_WAIT: Duration = Duration::from_secs(25);
/// A gate that lived this long is replaced at once.
const STEADY: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The most that one gate may write to standard error.
const STDERR_LIMIT: u64 = 64 << 10;
const QUESTIONS_AT_ONCE: usize = 128;
/// How far ahead the clock of a machine that mints passes may be.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

type Questions = FramedRead<OwnedReadHalf, LengthDelimitedCodec>;

pub struct Running {
    child: Child,
    started: Instant,
    /// The first of these to end, ends the gate.
    links: JoinSet<io::Result<()>>,
    store_replaced: watch::Receiver<()>,
}

/// The kernel ends the gate with the thread that started it, so only the main thread may call this.
pub async fn start(keeper: &Arc<Keeper>, ports: &Ports) -> Result<Running> {
    let config = keeper.config();
    block_in_place(|| keeper.watch_store())?;
    let store_replaced = keeper.store_watch.replaced.subscribe();
    let event_loops = config.event_loops();
    let launch = async {
        let store = std::path::absolute(keeper.filler.folder())?;
        let setup = Setup { store, confine: config.confine, listeners: ports.descriptors().len() };
        let (mut child, control, records) = spawn(&setup, ports, event_loops)?;
        tokio::spawn(relay(child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?));
        let (reader, writer) = control.into_split();
        let mut questions = FramedRead::new(reader, frame::codec(frame::FROM_GATE_LIMIT));
        match frame::read(&timeout(START_WAIT, questions.next()).await?.ok_or(io::ErrorKind::UnexpectedEof)??)? {
            FromGate::Confined(held) => io::Result::Ok((child, questions, writer, records, held)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    };
    let (child, questions, writer, records, held) =
        launch.await.map_err(|error| Error::failed(format!("cannot start the gate: {error}")))?;
    let confinement =
        FromGate::MEASURES.into_iter().zip(held).filter(|(_, held)| *held).map(|(name, _)| name.to_owned()).collect();
    let restarts = keeper.gate_status.lock().restarts;
    let status = GateStatus { pid: child.id(), restarts, event_loops, confinement, waived: config.waived() };
    if let lacks @ [_, ..] = &status.lacks()[..]
        && config.confine
        && !keeper.is_local()
    {
        return Err(Error::usage(format!(
            "this system cannot confine the gate (it lacks {}), so the door will not listen beyond loopback. \
             Use Linux 5.13 or later with Landlock on, or accept that one risk with `waive_confinement = {lacks:?}`",
            lacks.join(", ")
        )));
    }
    *keeper.gate_status.lock() = status;
    let (outgoing, stuck) = keeper.gate.attach();
    let mut links = JoinSet::new();
    links.spawn(inform(keeper.clone(), outgoing, writer));
    links.spawn(answer(keeper.clone(), questions));
    links.spawn(async move {
        stuck.notified().await;
        Err(io::Error::other("it stopped answering"))
    });
    let request_log = keeper.clone();
    links.spawn_blocking(move || request_log::run(&request_log, records));
    block_in_place(|| keeper.brief_gate());
    Ok(Running { child, started: Instant::now(), links, store_replaced })
}

/// Keeps a gate in `current` for as long as it is polled.
pub async fn supervise(keeper: &Arc<Keeper>, ports: &Ports, current: &mut Option<Running>) -> std::convert::Infallible {
    let mut pause = Duration::ZERO;
    loop {
        if let Some(gate) = current {
            let broken = tokio::select! {
                link = gate.links.join_next() => link.and_then(|link| link.ok()?.err()),
                _ = gate.store_replaced.changed() => {
                    gate.drain(keeper, true).await;
                    (*current, pause) = (None, Duration::ZERO);
                    continue;
                }
            };
            let lived = gate.started.elapsed();
            let status = gate.end(keeper).await;
            *current = None;
            let why = broken.map_or(status.clone(), |broken| format!("{status}; {broken}"));
            tracing::error!("the gate has ended ({why}), and is being replaced");
            note_crash(keeper, status);
            keeper.gate_status.lock().restarts += 1;
            pause = if lived >= STEADY { Duration::ZERO } else { pause };
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).clamp(Duration::from_millis(50), LONGEST_PAUSE);
        *current = start(keeper, ports).await.inspect_err(|error| tracing::error!("{error}")).ok();
    }
}

fn note_crash(keeper: &Keeper, status: String) {
    keeper.alerts.raise(AlertKind::GateCrash, None, status, None);
    block_in_place(|| alerts::lock_down(keeper));
}

impl Running {
    /// Lets the responses under way finish or, if `cut`, only get their records.
    pub async fn drain(&mut self, keeper: &Keeper, cut: bool) {
        keeper.gate.tell(ToGate::Drain { cut });
        let ended = timeout(DRAIN_WAIT, self.child.wait()).await;
        let status = self.end(keeper).await;
        if !matches!(ended, Ok(Ok(status)) if status.success()) {
            note_crash(keeper, status);
        }
    }

    /// Returns once all that the gate sent is on record, so that the next gate gets the right budgets.
    async fn end(&mut self, keeper: &Keeper) -> String {
        let _ = self.child.start_kill();
        let status = self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        self.links.shutdown().await;
        keeper.gate.detach();
        keeper.gate_status.lock().pid = None;
        status
    }
}

fn spawn(setup: &Setup, ports: &Ports, loops: usize) -> io::Result<(Child, tokio::net::UnixStream, Vec<UnixStream>)> {
    let ((mut control, gates_control), (records, gates_records)) = (UnixStream::pair()?, UnixStream::pair()?);
    let (more, gates_more): (Vec<_>, Vec<_>) = (1..loops).map(|_| UnixStream::pair()).collect::<io::Result<_>>()?;
    // What this process inherited must not reach the gate.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    // The same program as this one, even after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let child = Command::new(program)
        .arg0("door")
        .arg("gate")
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .stdin(OwnedFd::from(gates_control))
        .stdout(OwnedFd::from(gates_records))
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;

    let descriptors: Vec<_> = ports.descriptors().into_iter().chain(gates_more.iter().map(AsFd::as_fd)).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(Setup::MOST_DESCRIPTORS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(&control, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::empty())?;
    let mut bytes = Vec::new();
    frame::write(setup, &mut bytes);
    control.write_all(&bytes)?;
    control.set_nonblocking(true)?;
    Ok((child, control.try_into()?, [records].into_iter().chain(more).collect()))
}

/// Passes on a panic's words, as text.
async fn relay(stderr: ChildStderr) {
    let mut lines = BufReader::new(stderr.take(STDERR_LIMIT)).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        tracing::error!("gate: {}", printable(&line));
    }
}

async fn inform(
    keeper: Arc<Keeper>,
    mut outgoing: mpsc::Receiver<Outgoing>,
    mut link: OwnedWriteHalf,
) -> io::Result<()> {
    while let Some(next) = outgoing.recv().await {
        let message = match next {
            Outgoing::Message(message) => message,
            Outgoing::Table(policy) => {
                let json = block_in_place(|| keeper.writer.lock().log.policy(policy)).map_err(io::Error::other)?;
                ToGate::Table { policy, json: String::from_utf8(json).map_err(io::Error::other)? }
            }
        };
        let mut bytes = Vec::new();
        frame::write(&message, &mut bytes);
        link.write_all(&bytes).await?;
    }
    Ok(())
}

async fn answer(keeper: Arc<Keeper>, questions: Questions) -> io::Result<()> {
    let mut batches = questions.ready_chunks(QUESTIONS_AT_ONCE);
    while let Some(batch) = batches.next().await {
        let mut tokens = Vec::new();
        for question in batch {
            match frame::read(&question?)? {
                FromGate::Synced if keeper.gate.synced() => {}
                FromGate::OpenToken(token) => tokens.push(token),
                FromGate::Need(digest) => keeper.need(digest),
                FromGate::Synced | FromGate::Confined(_) => return Err(io::Error::other("it spoke out of turn")),
            }
        }
        if !tokens.is_empty() {
            open_tokens(&keeper, &tokens);
        }
    }
    Ok(())
}

/// Sandboxes that start together share one sync of the log.
fn open_tokens(keeper: &Keeper, tokens: &[String]) {
    let revoke_after = block_in_place(|| keeper.config()).revoke_after;
    // Held until the answers are queued, so that none from an old key follows `ForgetPasses`.
    let (key, now) = (keeper.pass_key.lock(), Timestamp::now());
    // A pass from the future would outlive the revocation of its name. An expired one is opened, so that its
    // refusals have its name.
    let is_issued = |pass: &Pass| pass.issued.duration_since(now) <= CLOCK_SKEW;
    let passes: Vec<_> = tokens.iter().map(|token| key.open(token).filter(is_issued)).collect();
    let mut writer = passes.iter().any(Option::is_some).then(|| {
        block_in_place(|| {
            let mut writer = keeper.writer.lock();
            writer.open_passes(passes.iter().flatten());
            // The timer ends only what is no newer than the passes that it knew of.
            if let Some(after) = revoke_after
                && passes.iter().flatten().any(|pass| pass.issued <= now - after.0 && !writer.controls.revokes(pass))
                && let Err(error) = writer.end_old_passes(after, |message| keeper.gate.tell(message))
            {
                tracing::error!("{error}");
            }
            writer
        })
    });
    for pass in passes {
        // Under the writer's lock, so a revocation is either in this answer or follows it.
        let opened = pass.zip(writer.as_mut()).and_then(|(pass, writer)| {
            let (spent, is_revoked) = (writer.usage.give(&pass)?, writer.revoked_passes.ends(&pass));
            Some(Box::new(Opened { pass, spent, is_revoked }))
        });
        keeper.gate.tell(ToGate::Token(opened));
    }
}
