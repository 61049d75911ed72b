//! Moves responses from the gate's socket to a client's without copying them, as the gate itself sends files.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::net::tcp::WriteHalf;
use tokio::sync::Semaphore;

/// All that a Unix socket holds by default.
const BATCH: usize = 256 << 10;
/// The kernel rations pipes by user, so no sandbox may have its relay hold many.
const MOST_PIPES: usize = 2;

/// A connection borrows a pipe for one batch, and copies the batch if there is none.
pub struct Pipes {
    places: Semaphore,
    empty: RefCell<Vec<(OwnedFd, OwnedFd)>>,
}

impl Pipes {
    pub fn new() -> Self {
        Self { places: Semaphore::new(MOST_PIPES), empty: RefCell::default() }
    }

    /// Until the gate has no more to send.
    pub async fn pass_on(&self, gate: &UnixStream, client: &mut WriteHalf<'_>) -> io::Result<()> {
        loop {
            gate.readable().await?;
            let moved = match self.places.try_acquire() {
                Ok(_place) => self.splice_batch(gate, client).await,
                Err(_) => copy_batch(gate, client).await,
            };
            match moved {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                // A fast download must not keep the loop from the other connections.
                _ => tokio::task::consume_budget().await,
            }
        }
    }

    /// A pipe that may hold bytes is dropped, so that no connection gets another's.
    async fn splice_batch(&self, gate: &UnixStream, client: &WriteHalf<'_>) -> io::Result<usize> {
        let (outlet, inlet) = self.empty.borrow_mut().pop().map_or_else(new_pipe, Ok)?;
        let taken = gate.try_io(Interest::READABLE, || shift(gate, &inlet, BATCH));
        let (client, mut left) = (client.as_ref(), *taken.as_ref().unwrap_or(&0));
        while left > 0 {
            left -= client.async_io(Interest::WRITABLE, || shift(&outlet, client, left)).await?;
        }
        self.empty.borrow_mut().push((outlet, inlet));
        taken
    }
}

async fn copy_batch(gate: &UnixStream, client: &mut WriteHalf<'_>) -> io::Result<usize> {
    let mut batch = Vec::with_capacity(BATCH);
    let taken = gate.try_read_buf(&mut batch)?;
    client.write_all(&batch).await.map(|()| taken)
}

fn new_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // A smaller one is only slower.
    let _ = fcntl_setpipe_size(&inlet, BATCH);
    Ok((outlet, inlet))
}

fn shift(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
    Ok(splice(from, None, to, None, most, SpliceFlags::NONBLOCK)?)
}
