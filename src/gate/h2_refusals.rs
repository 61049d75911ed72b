//! The HTTP/2 library refuses a malformed, oversized or surplus request by itself, and tells no one. So that each
//! gets its record, this watches the frames that leave (RFC 9113, sections 4.1 and 6).

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::request::Unread;

const HEAD: usize = 9;
/// A frame's head, and as far as any error code.
const TELLING: usize = HEAD + 8;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const NO_ERROR: [u8; 4] = [0; 4];
const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
const CANCEL: [u8; 4] = [0, 0, 0, 8];
/// Several times as many as can be open at once.
const ANSWERS_KEPT: usize = 128;

/// A stream that calls `refused` before each such refusal. An error from that ends the connection
/// unanswered.
pub struct RefusalWatcher<S, F> {
    stream: S,
    frames: Frames,
    /// Bytes that were seen and not yet written, which will be offered again.
    ahead: usize,
    refused: F,
}

#[derive(Default)]
struct Frames {
    start: [u8; TELLING],
    /// How much of the frame in hand has passed.
    passed: usize,
    /// The latest streams that got a response. They have their record, so a reset of one needs none.
    answered: VecDeque<[u8; 4]>,
}

impl<S, F> RefusalWatcher<S, F> {
    pub fn new(stream: S, refused: F) -> Self {
        Self { stream, frames: Frames::default(), ahead: 0, refused }
    }
}

impl Frames {
    fn pass(&mut self, mut bytes: &[u8], refused: &mut impl FnMut(Unread) -> io::Result<()>) -> io::Result<()> {
        while !bytes.is_empty() {
            let wanted = if self.passed < HEAD { HEAD } else { self.length() } - self.passed;
            let (part, rest) = bytes.split_at(wanted.min(bytes.len()));
            self.start.iter_mut().skip(self.passed).zip(part).for_each(|(kept, byte)| *kept = *byte);
            (bytes, self.passed) = (rest, self.passed + part.len());
            if self.passed >= HEAD && self.passed == self.length() {
                self.passed = 0;
                self.refusal().map_or(Ok(()), &mut *refused)?;
            }
        }
        Ok(())
    }

    fn length(&self) -> usize {
        HEAD + u32::from_be_bytes([0, self.start[0], self.start[1], self.start[2]]) as usize
    }

    fn refusal(&mut self) -> Option<Unread> {
        let [_, _, _, kind, flags, stream @ .., _, _, _, _, _, _, _, _] = self.start;
        let (first, last) = (&self.start[HEAD..HEAD + 4], &self.start[HEAD + 4..]);
        match kind {
            HEADERS => {
                self.answered.truncate(ANSWERS_KEPT - 1);
                self.answered.push_front(stream);
                // The gate's own responses never end with their head.
                (flags & END_STREAM != 0).then_some(Unread::Oversized)
            }
            RST_STREAM if first == NO_ERROR || first == CANCEL || self.answered.contains(&stream) => None,
            RST_STREAM if first == REFUSED_STREAM => Some(Unread::OverLimit),
            RST_STREAM => Some(Unread::Reset),
            GOAWAY if last != NO_ERROR => Some(Unread::Reset),
            _ => None,
        }
    }
}

impl<S: AsyncRead + Unpin, F: Unpin> AsyncRead for RefusalWatcher<S, F> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin, F: FnMut(Unread) -> io::Result<()> + Unpin> AsyncWrite for RefusalWatcher<S, F> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, frames, ahead, refused } = self.get_mut();
        let mut offered = 0;
        for buffer in buffers {
            frames.pass(&buffer[buffer.len().min(ahead.saturating_sub(offered))..], refused)?;
            offered += buffer.len();
        }
        *ahead = offered.max(*ahead);
        let written = ready!(Pin::new(stream).poll_write_vectored(context, buffers))?;
        *ahead -= written;
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    #[tokio::test]
    async fn refusals_are_found_wherever_the_writes_are_cut_and_never_in_a_body() {
        let oversized = frame(HEADERS, END_STREAM, b"431");
        let reset = |stream, code| [0, 0, 4, RST_STREAM, 0, 0, 0, 0, stream, 0, 0, 0, code].to_vec();
        let sent = [
            frame(HEADERS, 4, b"200"),
            frame(0, 0, &oversized.repeat(30)),
            frame(0, END_STREAM, b""),
            reset(1, 1),
            reset(3, 1),
            oversized.clone(),
            reset(5, 8),
            reset(7, 7),
            frame(GOAWAY, 0, b"\0\0\0\x05\0\0\0\0"),
            frame(GOAWAY, 0, b"\0\0\0\x05\0\0\0\x0bwhy\0\0\0\0"),
        ]
        .concat();
        for size in 1..=sent.len() {
            let ((near, mut far), mut heard, mut received) = (tokio::io::duplex(size), Vec::new(), vec![0; sent.len()]);
            let mut stream = RefusalWatcher::new(near, |status| {
                heard.push(status);
                Ok(())
            });
            let sending = async {
                for part in sent.chunks(2 * size + 1) {
                    stream.write_all(part).await.unwrap();
                }
            };
            tokio::join!(sending, far.read_exact(&mut received)).1.unwrap();
            assert_eq!(
                (heard, &received),
                (vec![Unread::Reset, Unread::Oversized, Unread::OverLimit, Unread::Reset], &sent),
                "{size}"
            );
        }
    }
}
