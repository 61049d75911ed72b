//! What a relay says at the start of each connection to the gate. All that follows is the sandbox's own.
//!
//! A relay and a door may be of different releases, so this is a public format: [`PROTOCOL`], `s` or `p` for the port,
//! the token's length in two bytes with the high one first, and the token.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::policy::pass::TOKEN_LIMIT;

/// Also the name under which a relay asks a remote door for this in the TLS handshake (ALPN).
pub const PROTOCOL: &[u8; 12] = b"door-relay/1";

/// A header of every answer that `door record` gives in a door's place. `door probe` fails on it.
pub const RECORDER_MARK: &str = "door-recorder";

/// Which of the door's two ports a connection is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Port {
    Sandbox,
    Proxy,
}

#[derive(PartialEq)]
pub struct Preamble {
    pub port: Port,
    pub token: String,
}

impl Preamble {
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let port = match self.port {
            Port::Sandbox => b"s",
            Port::Proxy => b"p",
        };
        let length = u16::try_from(self.token.len()).map_err(io::Error::other)?;
        Ok([&PROTOCOL[..], port, &length.to_be_bytes(), self.token.as_bytes()].concat())
    }

    /// Takes no byte beyond the preamble.
    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut head = [0; PROTOCOL.len() + 3];
        stream.read_exact(&mut head).await?;
        let (port, length) = match head.strip_prefix(PROTOCOL) {
            Some(&[b's', high, low]) => (Port::Sandbox, u16::from_be_bytes([high, low])),
            Some(&[b'p', high, low]) => (Port::Proxy, u16::from_be_bytes([high, low])),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        if !(1..=TOKEN_LIMIT).contains(&length.into()) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut token = vec![0; length.into()];
        stream.read_exact(&mut token).await?;
        Ok(Self { port, token: String::from_utf8(token).map_err(io::Error::other)? })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn read(bytes: &mut &[u8]) -> Option<Preamble> {
        Preamble::read(bytes).now_or_never()?.ok()
    }

    #[test]
    fn it_is_written_as_documented_and_leaves_what_follows() {
        let preamble = Preamble { port: Port::Proxy, token: "abc".into() };
        assert_eq!(preamble.to_bytes().unwrap(), b"door-relay/1p\0\x03abc");
        let mut bytes = &b"door-relay/1p\0\x03abcGET"[..];
        assert!(read(&mut bytes) == Some(preamble));
        assert_eq!(bytes, b"GET");
    }

    #[test]
    fn anything_else_is_refused() {
        let long = Preamble { port: Port::Sandbox, token: "x".repeat(TOKEN_LIMIT + 1) }.to_bytes().unwrap();
        let cases: [&[u8]; 7] = [
            b"GET / HTTP/1.1\r\n\r\n",
            b"door-relay/2s\0\x01a",
            b"door-relay/1x\0\x01a",
            b"door-relay/1s\0\0",
            b"door-relay/1s\0\x02a",
            b"door-relay/1s\0\x01\xff",
            &long,
        ];
        for (number, mut bytes) in cases.into_iter().enumerate() {
            assert!(read(&mut bytes).is_none(), "case {number}");
        }
    }
}
