//! A file on its way out. Its stamp is checked again for each piece that is sent.

use std::cell::Cell;
use std::io;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

use super::Gate;
use super::recorder::Recorded;
use super::verified_files::Stored;

/// The piece that is read at a time for TLS.
const PIECE: u64 = 32 << 10;

/// A stretch of a file on its way out.
pub struct Transfer {
    gate: &'static Gate,
    stored: Stored,
    start: u64,
    length: u64,
    sent: Cell<u64>,
}

impl Transfer {
    pub fn new(gate: &'static Gate, stored: Stored, _: Recorded, start: u64, length: u64) -> Self {
        Self { gate, stored, start, length, sent: Cell::new(0) }
    }

    pub fn remaining(&self) -> u64 {
        self.length - self.sent.get()
    }

    #[cfg(target_os = "linux")]
    pub fn send_to(&self, socket: &tokio::net::TcpStream, most: usize) -> io::Result<usize> {
        let file = self.stored.unchanged()?;
        let sent = rustix::fs::sendfile(socket, file, Some(&mut (self.start + self.sent.get())), most)?;
        self.sent.update(|total| total + sent as u64);
        Ok(sent)
    }

    pub fn read(&self) -> io::Result<Bytes> {
        let mut piece = vec![0; self.remaining().min(PIECE) as usize];
        self.stored.file().read_exact_at(&mut piece, self.start + self.sent.get())?;
        // After the read: a write moves the stamp before it moves a byte.
        self.stored.unchanged()?;
        self.sent.update(|total| total + piece.len() as u64);
        Ok(piece.into())
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if self.remaining() > 0 {
            self.stored.report_if_changed(self.gate);
        }
    }
}
