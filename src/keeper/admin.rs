//! The admin socket, on which commands reach the running door. Only its owner can open it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::block_in_place;

use super::Keeper;
use crate::config::{State, reachable};
use crate::error::{AtPath, Error, Result};
use crate::link::{ADMIN_LINE_LIMIT, Attribution, LogStatus, Order, Outcome, Status, UNKNOWN_ORDER, admin_socket};

const ORDER_WAIT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The caller holds the state's lock, so a socket that is there is a dead door's.
pub fn bind(state: &State) -> Result<UnixListener> {
    let bound = admin_socket(state, |path| {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(listener)
    });
    bound.at("listen on", &state.root().join("admin.sock"))
}

pub async fn run(keeper: Arc<Keeper>, mut listener: UnixListener) {
    let (owner, state) = (rustix::process::geteuid().as_raw(), keeper.config().state.clone());
    let inode = |found: io::Result<fs::Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
    let (folder, socket) =
        (|| inode(state.root().metadata()), || inode(state.root().join("admin.sock").symlink_metadata()));
    let (locked, mut bound) = (folder(), socket());
    loop {
        let Ok(accepted) = tokio::time::timeout(LOOK_EVERY, listener.accept()).await else {
            // Without its socket, no kill switch could reach this door.
            if (bound.is_none() || socket() != bound)
                && folder() == locked
                && let Ok(new) = bind(&state)
            {
                (listener, bound) = (new, socket());
            }
            continue;
        };
        match accepted {
            // The mode is set only after the socket exists.
            Ok((stream, _)) if stream.peer_cred().is_ok_and(|peer| [0, owner].contains(&peer.uid())) => {
                drop(tokio::spawn(converse(keeper.clone(), stream)))
            }
            Ok(_) => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn converse(keeper: Arc<Keeper>, mut stream: UnixStream) -> io::Result<()> {
    let mut line = String::new();
    tokio::time::timeout(ORDER_WAIT, BufReader::new((&mut stream).take(ADMIN_LINE_LIMIT)).read_line(&mut line))
        .await??;
    let outcome = match serde_json::from_str(&line) {
        Ok(order) => keeper.carry_out(order, stream.peer_cred()?.uid(), &stream).await,
        Err(_) => Err(Error::failed(UNKNOWN_ORDER)),
    };
    stream.write_all((serde_json::to_string(&outcome)? + "\n").as_bytes()).await
}

fn has_hung_up(sender: &UnixStream) -> bool {
    let mut asked = [PollFd::new(sender, PollFlags::OUT)];
    poll(&mut asked, Some(&Timespec::default())).is_err() || asked[0].revents().contains(PollFlags::HUP)
}

impl Keeper {
    /// Returns once the gate has whatever the order changed.
    async fn carry_out(self: &Arc<Self>, order: Order, uid: u32, sender: &UnixStream) -> Result<Outcome> {
        let (order, remarks) = order.into_parts();
        let user = || Attribution::user(uid, remarks);
        let outcome = match order {
            Order::Status => {
                // The timer complains of a failure.
                let _ = block_in_place(|| self.watch_store());
                return Ok(Outcome::Status(Box::new(block_in_place(|| self.status()))));
            }
            Order::Reload => {
                return self.reload().await.map(|()| Outcome::Status(Box::new(block_in_place(|| self.status()))));
            }
            Order::ListFiles => return Ok(Outcome::Files(self.pins_in_force().into_iter().collect())),
            Order::Recheck => {
                block_in_place(|| self.check_store(true));
                Ok(Outcome::Done)
            }
            // It may have waited in the socket of a door that hung, while a later `lockdown on` was given.
            Order::Lockdown(false) => block_in_place(|| self.switch_unless(|| has_hung_up(sender), order, user())),
            Order::Revoke(_) | Order::RevokePass { .. } | Order::Lockdown(true) => {
                block_in_place(|| self.switch(order, user()))
            }
            Order::RotatePassKey => block_in_place(|| {
                // A key that was swapped or removed meanwhile goes on record as that. One that is torn is replaced.
                let _ = self.read_pass_key(false);
                let rotated = self.switch(order, user());
                self.read_pass_key(true).and(rotated)
            }),
            Order::RotateLog => return self.rotate_log().await,
            Order::Record(_)
            | Order::Announce(_)
            | Order::ListSandboxes
            | Order::FindSandboxes { .. }
            | Order::Remarked(..) => {
                return block_in_place(|| self.writer.lock().carry_out(order));
            }
        };
        self.gate.sync().await;
        outcome
    }

    /// Throws a kill switch. The gate hears of it even if the disk does not.
    pub(super) fn switch(&self, order: Order, attribution: Attribution) -> Result<Outcome> {
        self.switch_unless(|| false, order, attribution)
    }

    fn switch_unless(
        &self,
        is_given_up: impl FnOnce() -> bool,
        order: Order,
        attribution: Attribution,
    ) -> Result<Outcome> {
        // A fleet passes on only names.
        let order = if self.replica.is_some() { order.by_name() } else { order };
        let mut writer = self.writer.lock();
        if is_given_up() {
            tracing::warn!("`lockdown off` is not obeyed, since its command ended before the door could take it");
            return Err(Error::failed("the command has ended"));
        }
        let outcome = writer.switch(order, attribution, |message| self.gate.tell(message));
        drop(writer);
        self.replica.iter().for_each(|replica| replica.news.notify_one());
        outcome
    }

    pub(super) fn status(&self) -> Status {
        let not_ready = self.why_not_ready().map(str::to_owned);
        let published = self.published.lock();
        let (config, mut warnings) = (&published.config, self.warnings(&published.config, &published.lists));
        let writer = self.writer.lock();
        warnings.extend(writer.unsigned.iter().map(|why| format!("the log's newest records are not signed: {why}")));
        let (lockdown, log) = (
            writer.controls.lockdown,
            LogStatus { records: writer.log.next_seq(), key: writer.log.verifier_key(), error: writer.fault.clone() },
        );
        drop(writer);
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        Status {
            running: true,
            ready: published.open,
            not_ready,
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            config: config.digest,
            url: if config.url.is_some() {
                config.client_url()
            } else {
                format!("{scheme}://{}", reachable(self.listen))
            },
            listen: self.listen,
            proxy: self.proxy,
            metrics: self.metrics_listen,
            fill: config.fill,
            lockdown,
            replay: self.replay.as_ref().map(|replay| replay.sandbox.clone()),
            gate: self.gate_status.lock().clone(),
            lists: published.lists.values().map(|list| list.status.clone()).collect(),
            store: self.filler.status(),
            fleet: self.replica.as_ref().map(|replica| replica.status(&log)),
            log,
            warnings,
        }
    }
}
