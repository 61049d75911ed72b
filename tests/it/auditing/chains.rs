//! Both ends of a rotation must tell the same story, even where whoever tells it has the keys.

use serde_json::json;

use super::written::{Key, heartbeat, lines, segment, start, stop};
use crate::support::Project;

/// The log `old`, and `new`, which continues it.
struct Chain {
    project: Project,
    old: Key,
    new: Key,
    /// The final checkpoint of `old`.
    ending: String,
}

impl Chain {
    fn new() -> Self {
        let (project, old, new) = (Project::empty(), Key::new("old"), Key::new("new"));
        let ending = old.write(&project, "old", &[heartbeat(), new.sealed()]);
        new.write(&project, "new", &[old.continued(&ending), heartbeat()]);
        Self { project, old, new, ending }
    }

    fn append(&self, folder: &str, text: &str) {
        let path = segment(folder, 0);
        self.project.write(&path, self.project.read(&path) + text);
    }
}

#[test]
fn logs_are_reported_in_the_order_given_whichever_key_leads_to_them() {
    let Chain { project, old, new, .. } = Chain::new();
    for key in [&old, &new] {
        let verdict = key.verify(&project, &["old", "new", "--strict"]).finds(&[]).0;
        assert_eq!([&verdict["logs"][0]["path"], &verdict["logs"][1]["path"]], ["old", "new"]);
        assert_eq!(verdict["signed"], 4);
    }
}

#[test]
fn a_foreign_log_or_a_second_copy_is_no_part_of_a_chain() {
    let (project, key) = (Project::empty(), Key::new("own"));
    key.write(&project, "own", &[heartbeat()]);
    key.write(&project, "copy", &[heartbeat()]);
    Key::new("foreign").write(&project, "foreign", &[heartbeat()]);
    key.verify(&project, &["own", "foreign"]).finds(&["foreign: no key leads to this log"]);
    key.verify(&project, &["own", "copy"]).finds(&["copy: this is the same log as own"]);
}

#[test]
fn a_sealed_log_that_was_signed_anew_is_not_the_one_that_is_continued() {
    let Chain { project, old, new, .. } = Chain::new();
    let forked = "new: this log continues another ending than old has";
    for events in [&[stop(), new.sealed()][..], &[new.sealed()], &[heartbeat()]] {
        old.write(&project, "old", events);
        new.verify(&project, &["old", "new"]).finds(&[forked]);
    }

    // The ending is the true one, but it never handed over to this key.
    let ending = old.write(&project, "old", &[heartbeat()]);
    new.write(&project, "new", &[old.continued(&ending)]);
    new.verify(&project, &["old", "new"]).finds(&[forked]);
}

#[test]
fn the_next_keys_log_must_continue_the_sealed_one() {
    let Chain { project, old, new, .. } = Chain::new();
    let other = Key::new("other");
    for first in [heartbeat(), other.continued(&other.checkpoint(&lines(&[new.sealed()])))] {
        new.write(&project, "new", &[first]);
        old.verify(&project, &["old", "new"]).finds(&["old: new has the next key, but does not continue this log"]);
    }
}

#[test]
fn damage_to_one_log_is_not_blamed_on_its_neighbour() {
    for (damaged, whole) in [("old", "new"), ("new", "old")] {
        let Chain { project, old, new, .. } = Chain::new();
        let path = segment(damaged, 0);
        project.write(&path, project.read(&path).replace("heartbeat", "stop"));
        let key = if whole == "old" { old } else { new };
        let problem = format!("{damaged}: the first 2 records are not the ones that were signed");
        assert_eq!(key.verify(&project, &["old", "new"]).finds(&[&problem]).0["signed"], 2);
    }
}

#[test]
fn only_the_final_checkpoint_stands_in_for_a_log_that_is_not_there() {
    let Chain { project, old, new, ending } = Chain::new();
    let verify = || new.verify(&project, &["new", "--strict", "--since", "kept"]);
    project.write("kept", ending);
    verify().finds(&[]);
    for events in [&[heartbeat()][..], &[stop(), new.sealed()]] {
        project.write("kept", old.checkpoint(&lines(events)));
        verify().finds(&["new: the earlier checkpoint is of the log door.example/old", "new: the log before this one"]);
    }
}

#[test]
fn a_link_must_come_first_and_hold_a_checkpoint_of_the_key_that_it_names() {
    let Chain { project, old, new, ending } = Chain::new();
    let by_another_key = Key::new("old").checkpoint(&lines(&[heartbeat(), new.sealed()]));
    for (events, problem) in [
        (&[heartbeat(), old.continued(&ending)][..], "new/0:2: this is no sound link"),
        (&[old.continued(&by_another_key)], "new/0:1: this is no sound link"),
        (&[old.continued("no checkpoint")], "new/0:1: this is no sound link"),
        (&[json!({"event": "sealed", "next_key": "junk"})], "new/0:1: the record that seals the log names no key"),
    ] {
        new.write(&project, "new", events);
        new.verify(&project, &["new"]).finds(&[problem]);
    }
}

#[test]
fn an_unsigned_link_leads_to_no_other_log() {
    let Chain { project, old, new, ending } = Chain::new();
    new.write_and_sign(&project, "new", &[old.continued(&ending)], 0);
    new.verify(&project, &["old", "new"]).finds(&["old: no key leads to this log"]);

    let Chain { project, old, new, .. } = Chain::new();
    old.write_and_sign(&project, "old", &[heartbeat(), new.sealed()], 1);
    old.verify(&project, &["old", "new"]).finds(&["new: no key leads to this log"]);
}

#[test]
fn nothing_may_follow_a_seal() {
    let late = lines(&[stop(), stop(), stop()]).remove(2);
    for (text, problem) in [
        (format!("{late}\n"), "old/0:3: a line follows the record that sealed the log"),
        ("{".into(), "old: bytes follow the record that sealed the log"),
    ] {
        let chain = Chain::new();
        chain.append("old", &text);
        chain.old.verify(&chain.project, &["old", "new"]).finds(&[problem]);
    }
}

#[test]
fn a_log_of_a_later_format_is_not_called_good() {
    let Chain { project, old, new, ending } = Chain::new();
    for mut first in [start(), old.continued(&ending)] {
        first["format"] = 2.into();
        new.write(&project, "new", &[first]);
        new.verify(&project, &["new"]).finds(&["new/0:1: this log has format 2. Upgrade door"]);
    }
}

#[test]
fn a_folder_that_is_named_twice_is_read_once_and_an_unverified_copy_is_named() {
    let (project, old, new) = (Project::empty(), Key::new("old"), Key::new("new"));
    let ending = old.write(&project, "audit/sealed/a", &[heartbeat(), new.sealed()]);
    for folder in ["audit", "copy"] {
        new.write(&project, folder, &[old.continued(&ending), heartbeat()]);
    }
    let log = |folders: &[&str]| project.door(&[&["audit", "log", "--json"], folders].concat()).success();
    for folders in [["audit", "./audit/"], ["audit/sealed/a", "audit"]] {
        assert_eq!(log(&folders).never_says("twice").stdout.lines().count(), 4);
    }
    log(&["audit", "copy"]).says("copy is the same log as audit, so its records count twice");
}

#[test]
fn an_adopted_link_leads_to_no_other_log() {
    let Chain { project, old, new, ending } = Chain::new();
    new.write(&project, "new", &[old.continued(&ending), json!({"event": "adopted", "first": 0, "count": 1})]);
    new.verify(&project, &["old", "new"]).finds(&["old: no key leads to this log"]);
}

#[test]
fn a_key_whose_log_is_withheld_fails_strict() {
    let Chain { project, old, new, .. } = Chain::new();
    let other = Key::new("other");
    new.verify(&project, &["old", "new", "--strict", "--key", &old.public]).finds(&[]);
    let given = ["old", "new", "--key", &other.public, "--strict"];
    assert!(new.verify(&project, &given[..4]).finds(&[]).0["notes"].to_string().contains("other is not here"));
    new.verify(&project, &given).finds(&["old: the log door.example/other is not here"]);
}

#[test]
fn the_links_give_the_order_however_the_folders_lie() {
    let (project, old, new) = (Project::empty(), Key::new("old"), Key::new("new"));
    let ending = old.write(&project, "audit", &[heartbeat(), new.sealed()]);
    new.write(&project, "audit/sealed/a", &[old.continued(&ending), heartbeat()]);
    assert_eq!(new.verify(&project, &["audit"]).finds(&[]).0["logs"][0]["path"], "audit");
}
