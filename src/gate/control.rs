//! The gate's end of the control link.

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::{spawn_local, yield_now};
use tokio_util::codec::FramedRead;

use super::active_config::{ActiveConfig, Tables};
use super::clients::Identity;
use super::connection_state::Port;
use super::{Gate, Shared, connection};
use crate::link::{FromGate, ToGate, frame};

/// Does what the keeper says until the link closes.
///
/// What all loops share changes first, and then each cuts its own connections. A request that was decided before the
/// change has its delivery by then, since no loop takes a job between the two.
pub async fn obey(
    gate: &'static Gate,
    link: UnixStream,
    mut outbox: mpsc::UnboundedReceiver<FromGate>,
    mut listeners: Vec<OwnedFd>,
) -> io::Result<()> {
    let (reader, mut writer) = link.into_split();
    spawn_local(async move {
        while let Some(message) = outbox.recv().await {
            let mut bytes = Vec::new();
            frame::write(&message, &mut bytes);
            writer.write_all(&bytes).await?;
        }
        io::Result::Ok(())
    });
    let mut frames = FramedRead::new(reader, frame::codec(frame::TO_GATE_LIMIT));
    let (mut tables, mut accepting) = (Tables::default(), Vec::new());
    let Shared { controls, clients, files, loops, .. } = gate.shared;
    while let Some(bytes) = frames.next().await {
        match frame::read(&bytes?)? {
            ToGate::Table { policy, json } => {
                tables.add(policy, &json).map_err(io::Error::other)?;
                yield_now().await;
            }
            ToGate::Settings(settings) => {
                let config = Arc::new(ActiveConfig::new(*settings, &mut tables).map_err(io::Error::other)?);
                loops.give_each(|gate| {
                    gate.config.replace(config);
                    gate.connections.cut_what_is_refused(gate);
                });
                loops.settle().await?;
            }
            ToGate::Controls(new) => {
                *controls.write() = new;
                loops.give_each(cut_what_is_closed);
                // The next message may end a lockdown that a busy loop has yet to act on.
                loops.settle().await?;
            }
            ToGate::Revoke { name, until } => {
                controls.write().revoked.insert(name, until);
                loops.give_each(cut_what_is_closed);
            }
            ToGate::RevokePass(id) => {
                clients.revoke(id);
                loops.give_each(cut_what_is_closed);
            }
            ToGate::Files(states) => files.update(states.into_iter().map(|(file, state)| (file, Some(state))), loops),
            ToGate::ForgetFiles(digests) => files.update(digests.into_iter().map(|file| (file, None)), loops),
            ToGate::ForgetPasses => {
                clients.forget_passes();
                loops
                    .give_each(|gate| gate.connections.cut_downloads(|identity| matches!(identity, Identity::Pass(_))));
                // Before any pass of the new key is opened.
                loops.settle().await?;
            }
            ToGate::Token(opened) => clients.opened(opened),
            ToGate::Sync => {
                loops.settle().await?;
                gate.ask(FromGate::Synced);
            }
            ToGate::Open => {
                // Not sooner: the event loop would take a socket that is not listening yet for one that has closed.
                let mut listeners = listeners.drain(..);
                if let Some(socket) = listeners.next().map(UnixListener::from) {
                    accepting.push(spawn_local(connection::accept_relays(gate, socket.try_into()?)));
                }
                for (listener, port) in listeners.map(TcpListener::from).zip([Port::Sandbox, Port::Proxy]) {
                    accepting.push(spawn_local(connection::accept(gate, listener.try_into()?, port)));
                }
            }
            ToGate::Drain { cut } => {
                accepting.drain(..).for_each(|task| task.abort());
                loops.give_each(move |gate| {
                    gate.draining.set(true);
                    gate.connections.cut(|_| cut);
                });
            }
        }
    }
    Ok(())
}

fn cut_what_is_closed(gate: &Gate) {
    gate.connections.cut_downloads(|identity| {
        let controls = gate.shared.controls.read();
        controls.lockdown || controls.cut_off || identity.pass().is_some_and(|held| held.is_revoked(&controls))
    });
}
