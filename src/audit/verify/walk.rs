//! One pass over one log whose checkpoint has a good signature.

use std::collections::HashSet;

use tlog_tiles::{Hash, record_hash};

use super::adoption::{Writers, concerns_writers};
use super::{Checked, PROBLEM_LIMIT, Problem, locate};
use crate::audit::excerpt::Gap;
use crate::audit::reader::{self, Block, Blocks, Position};
use crate::audit::record::FORMAT_VERSION;
use crate::audit::tree::Tree;
use crate::audit::{Event, Folder, Note, Record, Stored, VerifierKey};
use crate::digest::Digest;
use crate::error::Result;
use crate::text::count;

/// What verifying needs of a line.
struct Seen {
    leaf: Hash,
    record: Result<Gist, String>,
}

struct Gist {
    seq: u64,
    policy: Option<Digest>,
    /// Kept only where it is about the log itself.
    event: Option<Box<Event>>,
}

struct Walk<'a> {
    folder: &'a Folder,
    checkpoint: &'a Note,
    earlier: Vec<&'a Note>,
    checked: Checked,
    problems: Vec<Problem>,
    tree: Tree,
    /// The root once the checkpoint's size was reached.
    signed_root: Option<Hash>,
    /// After a gap, this follows the numbers found, so that one fault is reported once.
    expected_seq: u64,
    segment: Option<u64>,
    line: u64,
    policies: HashSet<Digest>,
    writers: Writers,
    /// What an excerpt leaves out, and the walk has yet to pass.
    gaps: &'a [Gap],
}

pub fn check(folder: &Folder, key: VerifierKey, checkpoint: &Note, earlier: &[Note]) -> (Checked, Vec<Problem>) {
    let checked = Checked {
        path: folder.path.clone(),
        key,
        ok: false,
        size: checkpoint.size,
        root: checkpoint.root.to_string(),
        unsigned: 0,
        torn_bytes: 0,
        policies: 0,
        previous_key: None,
        next_key: None,
        adopted: Vec::new(),
        previous_checkpoint: None,
        ends_running: None,
        by_index: 0,
    };
    let mut walk = Walk {
        folder,
        checkpoint,
        earlier: Vec::new(),
        checked,
        problems: Vec::new(),
        tree: Tree::default(),
        signed_root: None,
        expected_seq: 0,
        segment: None,
        line: 0,
        policies: HashSet::new(),
        writers: Writers::default(),
        gaps: folder.excerpt.as_ref().map_or(&[], |excerpt| &excerpt.gaps),
    };
    earlier.iter().filter(|note| note.origin == checkpoint.origin).for_each(|note| walk.admit(note));
    if let Err(error) = walk.read() {
        walk.problems.push(Problem::of(folder, error));
    }
    walk.finish()
}

fn look_at(block: &Block) -> Vec<Seen> {
    let gist = |Record { seq, event, .. }| Gist {
        seq,
        policy: event.policy(),
        event: (concerns_writers(&event) || matches!(event, Event::Sealed { .. } | Event::Continued { .. }))
            .then(|| event.into()),
    };
    block
        .lines()
        .map(|line| Seen { leaf: record_hash(line.bytes), record: Record::parse(line.bytes).map(gist) })
        .collect()
}

impl<'a> Walk<'a> {
    fn admit(&mut self, earlier: &'a Note) {
        let (then, now) = (earlier.size, self.checkpoint.size);
        match earlier.check(&self.checked.key) {
            Err(why) => self.fault(format!("the earlier checkpoint {why}")),
            Ok(()) if then > now => {
                self.fault(format!("rolled back: {then} records were signed earlier, and now {now}"))
            }
            Ok(()) => self.earlier.push(earlier),
        }
    }

    fn read(&mut self) -> Result<()> {
        for name in self.folder.strays()? {
            self.fault(format!("{name} is no segment, and nothing signs it. Move it out of the folder"));
        }
        for segment in self.folder.segments()? {
            if Stored::has_false_twin(self.folder, segment)? {
                self.fault(format!("{segment:020}.jsonl.gz differs from the plain segment. Move it out of the folder"));
            }
        }
        self.compare_roots();
        for looked_at in Blocks::new(self.folder, Position::default())?.spread(reader::cores(), look_at) {
            let (block, lines) = looked_at?;
            self.pass_gaps();
            self.enter(&block);
            lines.into_iter().for_each(|line| self.take(line));
        }
        self.pass_gaps();
        let folder = self.folder;
        folder.excerpt.iter().flat_map(|excerpt| &excerpt.policies).for_each(|policy| self.check_policy(*policy));
        Ok(())
    }

    /// A gap that does not come where it belongs is never passed, and then the root is wrong.
    fn pass_gaps(&mut self) {
        while let Some((gap, later)) = self.gaps.split_first().filter(|(gap, _)| gap.first == self.tree.size()) {
            if self.checked.torn_bytes > 0 || self.checked.next_key.is_some() {
                self.fault_here("records follow the end of the log".into());
            }
            gap.subtrees.iter().for_each(|(height, root)| self.tree.push_subtree(*height, *root));
            self.writers.note(gap.end.saturating_sub(1), None);
            self.checked.by_index += gap.end - gap.first;
            (self.gaps, self.segment, self.expected_seq) = (later, Some(gap.segment), gap.end);
            self.compare_roots();
        }
    }

    fn enter(&mut self, block: &Block) {
        let segment = block.start.segment;
        if self.segment != Some(segment) {
            if std::mem::take(&mut self.checked.torn_bytes) > 0 {
                self.line += 1;
                self.fault_here("the segment ends in the middle of a line".into());
            }
            (self.segment, self.line) = (Some(segment), 0);
            let first = block.lines().next().and_then(|line| Record::parse(line.bytes).ok());
            if segment != self.expected_seq && first.is_none_or(|first| first.seq != segment) {
                self.fault_here(format!("the segment should be named for record {}", self.expected_seq));
            }
        }
        if block.is_torn() {
            self.checked.torn_bytes = block.bytes.len() as u64;
        }
    }

    fn take(&mut self, Seen { leaf, record }: Seen) {
        self.line += 1;
        if self.checked.next_key.is_some() {
            self.fault_here("a line follows the record that sealed the log".into());
        }
        match record {
            Err(why) if self.is_signed() => {
                self.fault_here(format!("record {} is unreadable: {why}", self.expected_seq))
            }
            Err(why) => self.fault_here(format!(
                "record {} is unreadable: {why}. It is past the checkpoint, where a power cut can leave such a line, \
                 and if it ends the current log, the door's next start sets it aside",
                self.expected_seq
            )),
            Ok(Gist { seq, policy, event }) => {
                self.check_order(seq);
                policy.into_iter().for_each(|policy| self.check_policy(policy));
                if self.is_signed() {
                    self.writers.note(seq, event.as_deref());
                }
                event.into_iter().for_each(|event| self.heed(*event));
            }
        }
        self.expected_seq = self.expected_seq.saturating_add(1);
        self.tree.push(leaf);
        self.compare_roots();
    }

    /// Whether the checkpoint covers the line in hand.
    fn is_signed(&self) -> bool {
        self.tree.size() < self.checkpoint.size
    }

    fn check_order(&mut self, found: u64) {
        let expected = self.expected_seq;
        let message = match found.checked_sub(expected) {
            Some(0) => return,
            Some(1) => format!("record {expected} is missing or out of place"),
            Some(_) => format!("records {expected} to {} are missing or out of place", found - 1),
            None => format!("record {found} is repeated or out of place"),
        };
        self.fault_here(message);
        self.expected_seq = found;
    }

    fn check_policy(&mut self, digest: Digest) {
        if self.problems.len() < PROBLEM_LIMIT
            && self.policies.insert(digest)
            && let Err(error) = self.folder.check_policy(digest)
        {
            self.fault_here(format!("record {} names a policy snapshot, but {error}", self.expected_seq));
        }
    }

    fn heed(&mut self, event: Event) {
        let signed = self.is_signed();
        match event {
            Event::Start { format, .. } | Event::Continued { format, .. } if format > FORMAT_VERSION => {
                self.fault_here(format!("this log has format {format}. Upgrade door"));
            }
            Event::Sealed { next_key } if signed => match next_key.parse() {
                Ok(key) => self.checked.next_key = Some(key),
                Err(_) => self.fault_here("the record that seals the log names no key".into()),
            },
            Event::Continued { previous_key, checkpoint, .. } if signed => {
                match (previous_key.parse(), Note::parse(&checkpoint)) {
                    (Ok(key), Some(last)) if self.tree.size() == 0 && last.check(&key).is_ok() => {
                        (self.checked.previous_key, self.checked.previous_checkpoint) = (Some(key), Some(last));
                    }
                    _ => self.fault_here("this is no sound link to an earlier log".into()),
                }
            }
            _ => {}
        }
    }

    fn compare_roots(&mut self) {
        let size = self.tree.size();
        if size == self.checkpoint.size {
            self.signed_root = Some(self.tree.root());
        }
        if self.earlier.iter().any(|note| note.size == size && note.root != self.tree.root()) {
            self.fault(format!("forked: the first {size} records are not those of the earlier checkpoint"));
        }
    }

    fn finish(mut self) -> (Checked, Vec<Problem>) {
        let (found, signed) = (self.tree.size(), self.checkpoint.size);
        if self.checked.next_key.is_some() && self.checked.torn_bytes > 0 {
            self.fault("bytes follow the record that sealed the log".into());
        }
        if self.signed_root != Some(self.checkpoint.root) {
            // Links are only as good as the records that hold them.
            (self.checked.previous_key, self.checked.next_key, self.checked.previous_checkpoint) = (None, None, None);
            let in_step = self.expected_seq == found;
            if found < signed && self.expected_seq < signed {
                let (seq, lost) = (self.expected_seq, count((signed - self.expected_seq) as usize, "signed record"));
                let message = format!("the log is cut short: it lacks {lost}, from record {seq} on");
                self.problems.push(Problem { seq: Some(seq), ..Problem::of(self.folder, message) });
            }
            self.locate(if in_step && found >= signed { PROBLEM_LIMIT } else { 1 });
        }
        (self.checked.adopted, self.checked.ends_running) = self.writers.finish();
        // A rotation signs its link as it writes it. Anyone could add one to a log that is still empty.
        if !self.checked.vouches_for(0) {
            (self.checked.previous_key, self.checked.previous_checkpoint) = (None, None);
        }
        self.checked.unsigned = found.saturating_sub(signed);
        self.checked.policies = self.policies.len();
        self.checked.ok = self.problems.is_empty();
        (self.checked, self.problems)
    }

    /// Adds the first `limit` lines that differ from what was signed, where they have not been named yet.
    fn locate(&mut self, limit: usize) {
        let Some(mut altered) = locate::altered(self.folder, self.checkpoint, limit) else {
            return self.fault(format!(
                "the first {} records are not the ones that were signed. The `leaves` file is missing or altered \
                 too, so it cannot show which differ",
                self.checkpoint.size
            ));
        };
        altered.retain(|new| !self.problems.iter().any(|known| (&known.path, known.line) == (&new.path, new.line)));
        self.problems.extend(altered);
        if self.problems.is_empty() {
            self.fault("the records changed while they were being read".into());
        }
        self.problems.sort_by_key(|problem| (problem.line.is_none(), problem.path.clone(), problem.line));
    }

    fn fault(&mut self, message: String) {
        self.problems.push(Problem::of(self.folder, message));
    }

    fn fault_here(&mut self, message: String) {
        if self.problems.len() < PROBLEM_LIMIT {
            let path = self.folder.stored_path(self.segment.unwrap_or(0));
            self.problems.push(Problem { message, path, line: Some(self.line.max(1)), seq: Some(self.expected_seq) });
        }
    }
}
