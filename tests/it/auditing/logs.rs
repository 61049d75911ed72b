//! Logs to test with, and the means of an operator who has the signing key.

use std::fs;

use serde_json::Value;
use signed_note::{Note, StandardSigner};
use tlog_tiles::{EMPTY_HASH, Hash, node_hash, record_hash};

use crate::support::{Output, Project};

pub const AUDIT: &str = ".door/audit";
pub const SEGMENT: &str = ".door/audit/00000000000000000000.jsonl";
pub const CHECKPOINT: &str = ".door/audit/checkpoint";

/// Would run, clear the screen, or close its element, wherever it was not kept as text.
pub const HOSTILE: &str = "=cmd|x\u{1b}[2J\u{9b}\u{202e}\r\n\"'</td><script>alert(1)</script>";

/// A project with a made-up log, as `harness::audit::write_log` describes it.
pub struct Logged {
    pub project: Project,
    pub key: String,
}

impl Logged {
    pub fn new(records: u64) -> Self {
        let project = Project::empty();
        let key = necessary_door::harness::audit::write_log(&project.path(".door"), records).unwrap();
        Self { project, key }
    }

    pub fn audit(&self, arguments: &[&str]) -> Output {
        self.project.door(&[&["audit"], arguments].concat())
    }

    /// As an auditor does it: from another folder, with the key alone.
    pub fn verify(&self, more: &[&str]) -> Output {
        let folder = self.project.path(AUDIT);
        Project::empty().door(&[&["audit", "verify", folder.to_str().unwrap(), "--key", &self.key], more].concat())
    }

    pub fn lines(&self) -> Vec<String> {
        self.project.read(SEGMENT).lines().map(String::from).collect()
    }

    pub fn set_lines(&self, lines: &[String]) {
        self.project.write(SEGMENT, lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    /// Changes records and signs the result.
    pub fn rewrite(&self, change: impl FnOnce(&mut Vec<Value>)) {
        let mut records = self.project.records();
        change(&mut records);
        let lines: Vec<_> = records.iter().map(Value::to_string).collect();
        self.set_lines(&lines);
        let signer = StandardSigner::new(self.project.read(".door/signing.key").trim()).unwrap();
        let text = format!("{}\n{}\n{}\n", self.key.split('+').next().unwrap(), lines.len(), root(&lines));
        let mut note = Note::new(text.as_bytes(), &[]).unwrap();
        note.add_sigs(&[&signer]).unwrap();
        fs::write(self.project.path(CHECKPOINT), note.to_bytes()).unwrap();
    }

    /// Record 3 becomes a refusal from a sandbox whose name, label, method and path are [`HOSTILE`].
    pub fn add_hostile_text(&self) {
        self.rewrite(|records| {
            records[2]["labels"]["note"] = HOSTILE.into();
            let request = records[3].as_object_mut().unwrap();
            request.retain(|field, _| !["package", "route", "sha256", "size"].contains(&field.as_str()));
            request.extend(["sandbox", "method", "path"].map(|field| (field.into(), HOSTILE.into())));
            request.extend([("decision".into(), "deny".into()), ("reason".into(), "method".into())]);
            request["status"] = 405.into();
        });
    }
}

/// RFC 6962, as it is written.
pub fn root(lines: &[String]) -> Hash {
    match lines {
        [] => EMPTY_HASH,
        [line] => record_hash(line.as_bytes()),
        _ => {
            let (left, right) = lines.split_at(lines.len().next_power_of_two() / 2);
            node_hash(root(left), root(right))
        }
    }
}

pub fn json_lines(output: &Output) -> Vec<Value> {
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
