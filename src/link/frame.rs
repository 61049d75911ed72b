//! A message on a socket: four bytes of length, then postcard.

use std::io;

use serde::{Deserialize, Serialize};
use tokio_util::codec::LengthDelimitedCodec;

/// The most bytes of one message from the gate.
pub const FROM_GATE_LIMIT: usize = 8 << 10;
/// The most bytes of one message to the gate, which bounds one allowlist's snapshot.
pub const TO_GATE_LIMIT: usize = 1 << 30;

pub fn codec(limit: usize) -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(limit).new_codec()
}

/// Appends one frame to `buffer`.
pub fn write(message: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; 4]);
    postcard::to_io(message, &mut *buffer).expect("messages have no unsized sequence");
    let length = u32::try_from(buffer.len() - start - 4).unwrap_or(u32::MAX);
    buffer[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// Reads the message that is the whole of `frame`.
pub fn read<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> io::Result<T> {
    match postcard::take_from_bytes(frame) {
        Ok((message, [])) => Ok(message),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "a malformed message")),
    }
}
