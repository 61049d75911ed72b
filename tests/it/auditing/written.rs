//! Logs written record by record under keys of the tests' own, as no honest door would write them.

use serde_json::{Value, json};
use signed_note::{Note, StandardSigner};
use tlog_tiles::record_hash;

use super::logs::root;
use crate::support::Project;

pub struct Key {
    origin: String,
    secret: String,
    pub public: String,
}

/// What `audit verify --json` printed.
pub struct Verdict(pub Value);

impl Key {
    pub fn new(name: &str) -> Self {
        let origin = format!("door.example/{name}");
        let (secret, public) = signed_note::generate_key(&mut rand_core::OsRng, &origin);
        Self { origin, secret, public }
    }

    pub fn checkpoint(&self, lines: &[String]) -> String {
        let text = format!("{}\n{}\n{}\n", self.origin, lines.len(), root(lines));
        let mut note = Note::new(text.as_bytes(), &[]).unwrap();
        note.add_sigs(&[&StandardSigner::new(&self.secret).unwrap()]).unwrap();
        String::from_utf8(note.to_bytes()).unwrap()
    }

    /// Writes a whole log into `folder`, and gives its checkpoint.
    pub fn write(&self, project: &Project, folder: &str, events: &[Value]) -> String {
        self.write_and_sign(project, folder, events, events.len())
    }

    /// As [`Self::write`], but only the first `signed` records are under the checkpoint.
    pub fn write_and_sign(&self, project: &Project, folder: &str, events: &[Value], signed: usize) -> String {
        let lines = lines(events);
        let checkpoint = self.checkpoint(&lines[..signed]);
        project.write(&segment(folder, 0), lines.join("\n") + "\n");
        project.write(&format!("{folder}/checkpoint"), &checkpoint);
        checkpoint
    }

    /// The record that ends a log, and hands over to this key.
    pub fn sealed(&self) -> Value {
        json!({"event": "sealed", "next_key": self.public})
    }

    /// The record that opens the log after this key's.
    pub fn continued(&self, checkpoint: &str) -> Value {
        json!({"event": "continued", "format": 1, "previous_key": self.public, "checkpoint": checkpoint})
    }

    #[track_caller]
    pub fn verify(&self, project: &Project, arguments: &[&str]) -> Verdict {
        let output = project.door(&[&["audit", "verify", "--json", "--key", &self.public], arguments].concat());
        let verdict = output.json();
        assert_eq!(verdict["ok"], verdict["problems"] == json!([]));
        output.exits(i32::from(verdict["ok"] != true));
        Verdict(verdict)
    }
}

impl Verdict {
    /// There must be just these problems, each given by the start of `FOLDER[/SEGMENT:LINE]: MESSAGE`.
    #[track_caller]
    pub fn finds(self, expected: &[&str]) -> Self {
        let found = self.problems();
        let is_expected = |(found, expected): (&String, &&str)| found.starts_with(expected);
        assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_expected), "{found:#?}");
        self
    }

    pub fn problems(&self) -> Vec<String> {
        let describe = |problem: &Value| {
            let (path, message) = (problem["path"].as_str().unwrap(), problem["message"].as_str().unwrap());
            match path.strip_suffix(".jsonl").and_then(|path| path.split_once('/')) {
                Some((folder, first)) => {
                    format!("{folder}/{}:{}: {message}", first.parse::<u64>().unwrap(), problem["line"])
                }
                None => format!("{path}: {message}"),
            }
        };
        self.0["problems"].as_array().unwrap().iter().map(describe).collect()
    }
}

pub fn segment(folder: &str, first: usize) -> String {
    format!("{folder}/{first:020}.jsonl")
}

pub fn lines(events: &[Value]) -> Vec<String> {
    let line = |(seq, event): (usize, &Value)| {
        let mut record = event.clone();
        (record["seq"], record["time"]) = (seq.into(), "2026-01-01T00:00:00Z".into());
        record.to_string()
    };
    events.iter().enumerate().map(line).collect()
}

/// Gives the log in `folder` the `leaves` file of these lines, with the header that a door writes.
pub fn write_leaves(project: &Project, folder: &str, lines: &[String]) {
    let released = include_bytes!("../../../fixtures/released/4704c67/state/audit/leaves");
    let hashes = lines.iter().flat_map(|line| record_hash(line.as_bytes()).0);
    project.write(&format!("{folder}/leaves"), Vec::from_iter(released[..32].iter().copied().chain(hashes)));
}

pub fn heartbeat() -> Value {
    json!({"event": "heartbeat"})
}

pub fn start() -> Value {
    json!({
        "event": "start", "format": 1, "version": "0.1.0", "listen": "192.0.2.1:8417", "fill": "ahead", "confinement": [],
    })
}

pub fn stop() -> Value {
    json!({"event": "stop"})
}
