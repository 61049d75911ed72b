//! An index changes no answer, and nothing but speed depends on it.

use std::fs;
use std::path::PathBuf;

use super::logs::{AUDIT, Logged, SEGMENT};
use super::written::segment;
use crate::support::eventually;

const INDEX: &str = ".door/cache/index-v1";
const BY_INDEX: &str = "were not read again";

/// Its segments start between chunks, and eval-3 has records in two of them.
fn split_log() -> Logged {
    let log = Logged::new(2400);
    let lines = log.lines();
    for (first, end) in [(0, 707), (707, 2001), (2001, lines.len())] {
        log.project.write(&segment(AUDIT, first), lines[first..end].join("\n") + "\n");
    }
    fs::remove_file(log.project.path(".door/audit.edge")).unwrap();
    log
}

/// The records, the summary, the bill of materials, and the report from its figures on.
fn answers(log: &Logged, more: &[&str]) -> [String; 4] {
    let commands: [&[&str]; 4] =
        [&["log"], &["log", "--summary", "--label", "batch=0"], &["export"], &["report", "--out", "-"]];
    commands.map(|command| {
        let text = log.audit(&[command, &["--sandbox", "eval-3"], more].concat()).success().stdout;
        match text.split_once("<section id=\"verdict\"") {
            Some((head, rest)) => format!("{head}{}", rest.split_once("</section>").unwrap().1),
            None => text,
        }
    })
}

fn entries(log: &Logged) -> Vec<PathBuf> {
    log.project.files(INDEX)
}

#[test]
fn the_answers_are_the_same_with_an_index_that_is_new_kept_damaged_or_ones_own() {
    let log = split_log();
    let whole = answers(&log, &["--key", &log.key]);
    log.audit(&["verify"]).success();
    assert!(whole[0].lines().count() > 200 && entries(&log).is_empty(), "neither an auditor nor verify makes one");
    assert_eq!(answers(&log, &[]), whole);
    assert_eq!(entries(&log).len(), 2);
    log.audit(&["report", "--sandbox", "eval-3", "--out", "-"]).says("Log verified").says(BY_INDEX);
    log.audit(&["report", "--out", "-"]).never_says(BY_INDEX);
    log.audit(&["export", "--sandbox", "nobody"]).exits(1).says("no request from");

    let (path, kept) = (entries(&log).remove(0), fs::read(entries(&log).remove(0)).unwrap());
    let mut flipped = kept.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for damaged in [&kept[..kept.len() / 2], &flipped, b""] {
        fs::write(&path, damaged).unwrap();
        assert_eq!(log.audit(&["log", "--sandbox", "eval-3"]).success().stdout, whole[0]);
        assert_eq!(fs::read(&path).unwrap(), kept);
    }
    assert_eq!(answers(&log, &["--key", &log.key, "--index", "mine"]), whole);
    assert_eq!(log.project.files("mine").len(), 2);
    log.audit(&["export", "--sandbox", "eval-3", "--index", SEGMENT]).exits(2).says("cannot create");
}

#[test]
fn a_change_to_any_record_stops_an_export_and_a_false_index_fools_no_check() {
    let log = split_log();
    let export = || log.audit(&["export", "--sandbox", "eval-3"]);
    export().success();
    let (path, kept) = (entries(&log).remove(0), fs::read(entries(&log).remove(0)).unwrap());
    let text = log.project.read(SEGMENT);
    for (sandbox, is_read) in [("eval-1\"", false), ("eval-3\"", true)] {
        let at = text.rfind(sandbox).unwrap();
        // A new file, since a clock's tick can hide a change in place that comes this soon.
        let changed = log.project.write("changed", format!("{}eval-9{}", &text[..at], &text[at + 6..]));
        fs::rename(changed, log.project.path(SEGMENT)).unwrap();
        export().exits(1).says("is not what was signed");

        // The header and the new stamp, with the hashes of the records as they were.
        let start = "necessary-door index version 1\n".len() + 32;
        fs::write(&path, [&fs::read(&path).unwrap()[..start], &kept[start..]].concat()).unwrap();
        export().exits(i32::from(is_read));
        log.audit(&["log", "--sandbox", "eval-3"]).exits(i32::from(is_read));
        log.audit(&["verify"]).exits(1).says("is not what was signed");
        log.audit(&["export", "--sandbox", "eval-3", "--key", &log.key]).exits(1);
    }
}

#[test]
fn a_door_indexes_its_compressed_logs_and_forgets_those_that_are_gone() {
    let log = split_log();
    log.project.configure("listen = \"127.0.0.1:0\"\nfill = \"never\"\n[audit]\ncompress = true");
    log.project.allowlist("default", "");
    log.audit(&["rotate"]).success();
    let door = log.project.serve();
    eventually("the sealed log is indexed", || {
        entries(&log).iter().filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.')).count() == 3
    });
    door.stop();
    let built = Vec::from_iter(entries(&log).iter().map(|path| fs::read(path).unwrap()));
    assert_eq!(log.project.files(AUDIT).iter().filter(|path| path.extension().is_some_and(|it| it == "gz")).count(), 3);
    assert_eq!(answers(&log, &[]), answers(&log, &["--key", &log.key]));
    log.audit(&["report", "--sandbox", "eval-3", "--out", "-"]).says(BY_INDEX);
    assert_eq!(Vec::from_iter(entries(&log).iter().map(|path| fs::read(path).unwrap())), built);

    fs::remove_dir_all(log.project.path(".door/audit/sealed")).unwrap();
    let _door = log.project.serve();
    eventually("its index is gone too", || entries(&log).is_empty());
}
