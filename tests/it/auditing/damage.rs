//! Each fault in a log is reported once, at its place, and nothing else is.

use serde_json::{Value, json};

use super::written::{Key, Verdict, heartbeat, lines, segment, write_leaves};
use crate::support::{Project, sha256};

/// A signed log of heartbeats, whose segments a test then writes.
struct Log {
    project: Project,
    key: Key,
    lines: Vec<String>,
}

impl Log {
    fn of(records: usize) -> Self {
        let (project, key, events) = (Project::empty(), Key::new("log"), vec![heartbeat(); records]);
        let lines = lines(&events);
        key.write(&project, "log", &events);
        write_leaves(&project, "log", &lines);
        Self { project, key, lines }
    }

    fn alter(&mut self, seq: usize) {
        self.lines[seq] = self.lines[seq].replace("heartbeat", "stop");
    }

    /// Writes the lines with these numbers, and then `tail`.
    fn write(&self, first: usize, numbers: impl IntoIterator<Item = usize>, tail: &str) -> &Self {
        let text = String::from_iter(numbers.into_iter().map(|seq| format!("{}\n", self.lines[seq])));
        self.project.write(&segment("log", first), text + tail);
        self
    }

    #[track_caller]
    fn verify(&self, flags: &[&str]) -> Verdict {
        self.key.verify(&self.project, &[&["log"], flags].concat())
    }
}

#[test]
fn strict_fails_on_an_unsigned_record_alone_and_on_a_torn_line_alone() {
    let log = Log::of(2);
    log.verify(&["--strict"]).finds(&[]);
    for tail in [lines(&vec![heartbeat(); 3]).remove(2) + "\n", "{".into()] {
        log.write(0, 0..2, &tail).verify(&[]).finds(&[]);
        log.verify(&["--strict"]).finds(&["log: the log goes on past its checkpoint"]);
    }
}

#[test]
fn every_altered_record_is_named_by_its_segment_and_line() {
    let mut log = Log::of(6);
    [1, 3, 5].into_iter().for_each(|seq| log.alter(seq));
    log.write(0, 0..3, "").write(3, 3..6, "").verify(&[]).finds(&[
        "log/0:2: record 1 is not what was signed",
        "log/3:1: record 3 is not what was signed",
        "log/3:3: record 5 is not what was signed",
    ]);
}

#[test]
fn a_gap_is_one_problem_although_it_shifts_every_later_line() {
    let log = Log::of(6);
    log.write(0, [0, 1, 4, 5], "").verify(&[]).finds(&["log/0:3: records 2 to 3 are missing"]);
    log.write(0, [0, 1, 1, 2, 3, 4, 5], "").verify(&[]).finds(&["log/0:3: record 1 is repeated"]);
    log.write(0, 0..2, "").write(4, 4..6, "").verify(&[]).finds(&["log/4:1: records 2 to 3 are missing"]);
}

#[test]
fn a_log_is_cut_short_only_if_its_last_records_are_gone() {
    let mut log = Log::of(6);
    let cut = "log: the log is cut short: it lacks 2 signed records, from record 4 on";
    assert_eq!(log.write(0, 0..4, "").verify(&[]).finds(&[cut]).0["problems"][0]["seq"], 4);
    log.write(0, [0, 1, 2, 3, 4, 0], "").verify(&[]).finds(&["log/0:6: record 0 is repeated"]);

    // Its lines may have shifted, so only the first that differs is named.
    [1, 2].into_iter().for_each(|seq| log.alter(seq));
    log.write(0, 0..4, "").verify(&[]).finds(&["log/0:2: record 1 is not what was signed", cut]);
}

#[test]
fn leaves_that_were_altered_to_match_locate_nothing() {
    let mut log = Log::of(4);
    log.alter(1);
    write_leaves(&log.project, "log", &log.lines);
    log.write(0, 0..4, "").verify(&[]).finds(&["log: the first 4 records are not the ones that were signed"]);
}

#[test]
fn only_the_last_segment_may_end_in_the_middle_of_a_line() {
    let log = Log::of(4);
    log.write(0, 0..2, "{").write(2, 2..4, "");
    log.verify(&[]).finds(&["log/0:3: the segment ends in the middle of a line"]);
}

#[test]
fn a_power_cut_excuses_an_unreadable_line_only_past_the_checkpoint() {
    let log = Log::of(2);
    for (whole, is_excused) in [(1, false), (2, true)] {
        let problem = format!("log/0:{}: record {whole} is unreadable", whole + 1);
        let problems = log.write(0, 0..whole, "junk\n").verify(&[]).finds(&[&problem]).problems();
        assert_eq!(problems[0].contains("past the checkpoint"), is_excused, "{problems:?}");
    }
}

#[test]
fn problems_of_one_kind_stop_at_twenty() {
    let mut log = Log::of(30);
    (0..30).for_each(|seq| log.alter(seq));
    assert_eq!(log.write(0, 0..30, "").verify(&[]).problems().len(), 20);

    let policy = |number: u8| json!({"event": "policy", "list": "default", "policy": sha256([number])});
    let unreadable = |_| json!({"event": "request"});
    for events in [(0..30).map(policy).collect::<Vec<Value>>(), (0..30).map(unreadable).collect()] {
        log.key.write(&log.project, "log", &events);
        assert_eq!(log.verify(&[]).problems().len(), 20);
    }
}

#[test]
fn a_log_that_has_not_grown_since_a_checkpoint_was_not_rolled_back() {
    Log::of(2).verify(&["--since", "log/checkpoint"]).finds(&[]);
}
