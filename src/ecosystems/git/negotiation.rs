//! Reads what a client posts for three facts, and keeps nothing else: <https://git-scm.com/docs/gitprotocol-pack>.

use super::{PACK, ROUND};
use crate::model::{Chooser, Posted, Route, Unrouted};

/// A packet's length, and enough of its line to tell `deepen`.
const KEPT: usize = 10;

#[derive(Default)]
pub struct Negotiation {
    name: String,
    /// The start of the packet that is being read.
    start: Vec<u8>,
    /// How many of its bytes have been.
    position: usize,
    deepens: bool,
    has: bool,
    is_done: bool,
}

impl Negotiation {
    pub fn about(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

impl Chooser for Negotiation {
    fn read(&mut self, piece: &[u8]) -> Result<(), Unrouted> {
        for byte in piece {
            self.start.extend((self.position < KEPT).then_some(byte));
            self.position += 1;
            let Some((length, line)) = self.start.split_first_chunk() else { continue };
            if self.position == packet_length(length).ok_or(Posted::UNREADABLE)? {
                self.deepens |= line.starts_with(b"deepen");
                self.has |= line.starts_with(b"have ");
                self.is_done |= matches!(line, b"done" | b"done\n");
                self.start.clear();
                self.position = 0;
            }
        }
        Ok(())
    }

    fn chosen(&self) -> Result<Route, Unrouted> {
        let answer = match (self.deepens, self.has || self.is_done) {
            _ if self.position > 0 => return Err(Posted::UNREADABLE),
            (true, true) => "shallow-nak",
            (true, false) => "shallow",
            (false, true) => "nak",
            (false, false) => "nothing",
        };
        Ok(if self.is_done { &PACK } else { &ROUND }.with([self.name.as_str(), answer]))
    }
}

/// With these four bytes. A flush has only them.
pub fn packet_length(digits: &[u8; 4]) -> Option<usize> {
    let length = digits.iter().try_fold(0, |length, digit| Some(length * 16 + char::from(*digit).to_digit(16)?))?;
    Some(length as usize).filter(|length| !(1..4).contains(length)).map(|length| length.max(4))
}

pub fn packet(line: &str) -> String {
    format!("{:04x}{line}", line.len() + 4)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn chosen(body: &[u8], piece: usize) -> Option<String> {
        let mut negotiation = Negotiation::about("a.example/b");
        for piece in body.chunks(piece) {
            negotiation.read(piece).ok()?;
            assert!(negotiation.start.len() <= KEPT);
        }
        negotiation.chosen().ok().map(|route| format!("{} {}", route.kind().name, route.text("answer")))
    }

    #[test]
    fn three_facts_choose_among_six_answers() {
        for (body, expected) in [
            ("0000", Some("round nothing")),
            ("000bwant a\n000ddeepen 1\n0000", Some("round shallow")),
            ("000bwant a\n0000000bhave b\n0000", Some("round nak")),
            ("0011deepen-not a\n0000000bhave b\n0000", Some("round shallow-nak")),
            ("000bwant a\n00000009done\n", Some("pack nak")),
            ("000ddeepen 1\n00000008done", Some("pack shallow-nak")),
            ("000dwant done", Some("round nothing")),
            ("0009don", None),
            ("0001", None),
            ("+009done\n", None),
        ] {
            assert_eq!(chosen(body.as_bytes(), 3).as_deref(), expected, "{body}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 5000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn how_a_body_is_cut_changes_nothing(body in "(0000|0009done\n|000bhave a\n|000ddeepen 1\n|00[0-2][0-9a-f].{0,12}){0,8}", piece in 1..20usize) {
            prop_assert_eq!(chosen(body.as_bytes(), piece), chosen(body.as_bytes(), 1000));
        }
    }
}
