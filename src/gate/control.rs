//! The gate's end of the control link.

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::rc::Rc;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::{spawn_local, yield_now};
use tokio_util::codec::FramedRead;

use super::active_config::{ActiveConfig, Tables};
use super::clients::Identity;
use super::connection_state::Port;
use super::{Gate, connection};
use crate::link::{FromGate, ToGate, frame};

/// Does what the keeper says until the link closes.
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
    while let Some(bytes) = frames.next().await {
        match frame::read(&bytes?)? {
            ToGate::Table { policy, json } => {
                tables.add(policy, &json).map_err(io::Error::other)?;
                yield_now().await;
            }
            ToGate::Settings(settings) => {
                *gate.config.borrow_mut() =
                    Rc::new(ActiveConfig::new(*settings, &mut tables).map_err(io::Error::other)?);
                gate.connections.cut_what_is_refused(gate);
            }
            ToGate::Controls(controls) => {
                *gate.controls.borrow_mut() = controls;
                cut_what_is_closed(gate);
            }
            ToGate::Revoke { name, until } => {
                gate.controls.borrow_mut().revoked.insert(name, until);
                cut_what_is_closed(gate);
            }
            ToGate::Files(files) => gate.files.update(files),
            ToGate::ForgetFiles(digests) => gate.files.forget(&digests),
            ToGate::ForgetPasses => {
                gate.clients.forget_passes();
                gate.connections.cut_downloads(|identity| matches!(identity, Identity::Pass(_)));
            }
            ToGate::Token(opened) => gate.clients.opened(opened),
            ToGate::Sync => {
                // Lets the connections that were cut close first.
                yield_now().await;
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
                gate.draining.set(true);
                gate.connections.cut(|_| cut);
            }
        }
    }
    Ok(())
}

fn cut_what_is_closed(gate: &Gate) {
    let controls = gate.controls.borrow();
    gate.connections.cut_downloads(|identity| {
        controls.lockdown || controls.cut_off || identity.pass().is_some_and(|held| controls.revokes(&held.pass))
    });
}
