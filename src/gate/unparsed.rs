//! hyper keeps nothing of an HTTP/1 request that it cannot parse. So that its record can name the pass, this keeps
//! what has been read since the last good one.

use std::cell::{Cell, RefCell};

use http::{HeaderMap, HeaderValue};

use super::clients::TOKEN_HEADERS;
use super::connection_state::HEAD_LIMIT;

/// What an idle connection keeps allocated.
const USUAL_HEAD: usize = 2 << 10;

/// hyper reads as much as its buffer has room for, which can be several times its limit. Keeping less would lose step.
const KEPT_LIMIT: usize = 5 * HEAD_LIMIT;

#[derive(Default)]
pub struct Unparsed {
    bytes: RefCell<Vec<u8>>,
    /// How much of the last request's body has yet to be read.
    body_left: Cell<u64>,
}

impl Unparsed {
    pub fn keep(&self, read: &[u8]) {
        let (mut bytes, read) = (self.bytes.borrow_mut(), &read[self.take_of_body(read.len())..]);
        let room = KEPT_LIMIT - bytes.len();
        bytes.extend_from_slice(&read[..read.len().min(room)]);
    }

    /// The first head has been parsed, and has a body of this length. More may have been read behind them.
    pub fn forget_request(&self, body: u64) {
        let mut bytes = self.bytes.borrow_mut();
        self.body_left.set(body);
        let head = head_length(&bytes);
        let end = head + self.take_of_body(bytes.len() - head);
        bytes.drain(..end);
        bytes.shrink_to(USUAL_HEAD);
    }

    fn take_of_body(&self, most: usize) -> usize {
        let taken = self.body_left.get().min(most as u64);
        self.body_left.update(|left| left - taken);
        taken as usize
    }

    /// The lines of the first head that read as headers with a token.
    pub fn credentials(&self) -> HeaderMap {
        let bytes = self.bytes.borrow();
        let bytes = &bytes[..head_length(&bytes)];
        let value_of = |name: &str| {
            bytes.split(|byte| *byte == b'\n').find_map(|line| {
                let (found, rest) = line.split_at_checked(name.len())?;
                let value = rest.strip_prefix(b":").filter(|_| found.eq_ignore_ascii_case(name.as_bytes()))?;
                HeaderValue::from_bytes(value.trim_ascii()).ok()
            })
        };
        TOKEN_HEADERS.into_iter().filter_map(|name| value_of(name.as_str()).map(|value| (name, value))).collect()
    }
}

/// Up to the first blank line that follows some text, or all of it.
fn head_length(bytes: &[u8]) -> usize {
    let start = bytes.len() - bytes.trim_ascii_start().len();
    let blank_line_end = |at: usize| match bytes[start + at..] {
        [_, b'\n', ..] => Some(start + at + 2),
        [_, b'\r', b'\n', ..] => Some(start + at + 3),
        _ => None,
    };
    memchr::memchr_iter(b'\n', &bytes[start..]).find_map(blank_line_end).unwrap_or(bytes.len())
}
