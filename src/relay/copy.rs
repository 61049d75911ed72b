//! Copies bytes between a client and the gate.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, split};
use tokio::net::{TcpStream, UnixStream};
use tokio_util::either::Either;

use super::door::Gate;

const REQUEST_BUFFER: usize = 8 << 10;
const RESPONSE_BUFFER: usize = 64 << 10;
/// How long a client may take to hang up after the gate has. Closing on unread bytes would reset the connection,
/// and could take the gate's last words with it.
const LINGER: Duration = Duration::from_secs(2);

/// A sandbox's connection, or another relay's.
pub type Client = Either<TcpStream, UnixStream>;

/// What a relay's connections share for copying.
pub struct Copier {
    #[cfg(target_os = "linux")]
    pipes: super::splice::Pipes,
}

impl Copier {
    pub fn new() -> Self {
        Self {
            #[cfg(target_os = "linux")]
            pipes: super::splice::Pipes::new(),
        }
    }

    pub async fn both_ways(&self, client: Client, gate: Gate) {
        match (client, gate) {
            #[cfg(target_os = "linux")]
            (Either::Left(mut client), Either::Left(mut gate)) => {
                let ((from_client, mut to_client), (from_gate, to_gate)) = (client.split(), gate.split());
                let responses = async {
                    let passed = self.pipes.pass_on(from_gate.as_ref(), &mut to_client).await;
                    passed.and(to_client.shutdown().await)
                };
                until_the_end(one_way(from_client, to_gate, REQUEST_BUFFER), responses).await
            }
            (client, gate) => {
                let ((from_client, to_client), (from_gate, to_gate)) = (split(client), split(gate));
                let responses = one_way(from_gate, to_client, RESPONSE_BUFFER);
                until_the_end(one_way(from_client, to_gate, REQUEST_BUFFER), responses).await
            }
        }
    }
}

/// The gate decides when that is: it has the time limits, and a client that has stopped sending still gets its answer.
async fn until_the_end(requests: impl Future, responses: impl Future<Output = io::Result<()>>) {
    let (mut requests, mut responses) = (pin!(requests), pin!(responses));
    tokio::select! {
        _ = &mut requests => drop(responses.await),
        ended = &mut responses => if ended.is_ok() {
            let _ = tokio::time::timeout(LINGER, requests).await;
        },
    }
}

async fn one_way(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, buffer: usize) -> io::Result<()> {
    let copied = tokio::io::copy_buf(&mut BufReader::with_capacity(buffer, from), &mut to).await;
    let closed = to.shutdown().await;
    copied.and(closed)
}
