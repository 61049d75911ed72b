//! `audit verify`, `checkpoint`, `prove` and `rotate`.

use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::logs::{AUDIT, CHECKPOINT, Logged, SEGMENT};
use crate::support::Project;

#[test]
fn a_whole_log_verifies_with_its_key_and_no_other() {
    let log = Logged::new(2000);
    let verdict = log.verify(&["--json"]).success().json();
    assert_eq!((&verdict["signed"], &verdict["unsigned"]), (&log.lines().len().into(), &0.into()));
    assert_eq!(log.audit(&["key"]).success().stdout.trim(), log.key);
    log.audit(&["verify"]).success().says("verified");

    let other = Logged::new(1).key;
    log.audit(&["verify", AUDIT, "--key", &other]).exits(1).says("wrong key");
    log.audit(&["verify", AUDIT, "--key", "nonsense"]).exits(2).says("door audit key");
    let secret = log.project.read(".door/signing.key");
    log.audit(&["verify", "--key", ".door/signing.key"]).exits(2).says("secret").never_says(&secret.trim()[60..]);
    Project::empty().door(&["audit", "verify", log.project.path(AUDIT).to_str().unwrap()]).exits(2).says("--key");
}

#[test]
fn damage_is_traced_to_its_line() {
    type Damage = fn(&mut Vec<String>);
    let cases: [(Damage, &str); 7] = [
        (|lines| lines[41] = lines[41].replace("40312", "40313"), ".jsonl:42: record 41 is not what was signed"),
        (|lines| drop(lines.remove(41)), ".jsonl:42: record 41 is missing"),
        (|lines| lines.insert(41, lines[40].clone()), ".jsonl:42: record 40 is repeated"),
        (|lines| lines.swap(41, 42), ".jsonl:42: record 41 is missing or out of place"),
        (|lines| lines.truncate(41), "cut short: it lacks 161 signed records, from record 41 on"),
        (|lines| lines[41] = "\u{1b}[2J".into(), ".jsonl:42: record 41 is unreadable"),
        (|lines| lines.iter_mut().for_each(|line| line.push('\r')), "converted to CRLF"),
    ];
    let log = Logged::new(200);
    let whole = log.lines();
    for (damage, words) in cases {
        let mut lines = whole.clone();
        damage(&mut lines);
        log.set_lines(&lines);
        log.verify(&[]).exits(1).says(words).never_says("\u{1b}");
    }
    log.set_lines(&[&whole[..41], &[whole[41].replace("40312", "40313")], &whole[42..]].concat());
    assert_eq!(log.verify(&["--json"]).json()["problems"][0]["seq"], 41);
    fs::remove_file(log.project.path(".door/audit/leaves")).unwrap();
    log.verify(&[]).exits(1).says("not the ones that were signed");
}

#[test]
fn every_random_alteration_is_rejected() {
    let log = Logged::new(200);
    let mut files = log.project.files(AUDIT);
    files.retain(|path| !path.ends_with("leaves"));
    assert_eq!(files.len(), 3, "a segment, the checkpoint and a snapshot");
    files.extend([SEGMENT; 3].map(|path| log.project.path(path)));
    let config = Config { cases: 300, failure_persistence: None, max_shrink_iters: 50, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let alterations = (any::<Index>(), 0..8_u8, any::<Index>(), any::<Index>(), 1..=255_u8);
    let outcome = runner.run(&alterations, |(file, kind, here, there, byte)| {
        let path = file.get(&files);
        let whole = fs::read(path).unwrap();
        let altered = alter(&whole, kind, here, there, byte);
        // A signed note may repeat a signature line, and says the same if it does.
        prop_assume!(altered != whole && !(path.ends_with("checkpoint") && altered.starts_with(&whole)));
        fs::write(path, altered).unwrap();
        let output = log.verify(&["--strict"]);
        fs::write(path, whole).unwrap();
        prop_assert_eq!(output.code, Some(1), "{}: {}", path.display(), output.text());
        Ok(())
    });
    outcome.unwrap();
    log.verify(&["--strict"]).success();
}

fn alter(whole: &[u8], kind: u8, here: Index, there: Index, byte: u8) -> Vec<u8> {
    let (mut bytes, at) = (whole.to_vec(), here.index(whole.len()));
    let mut lines: Vec<_> = whole.split_inclusive(|byte| *byte == b'\n').collect();
    let (line, other) = (here.index(lines.len()), there.index(lines.len()));
    match kind {
        0 => bytes[at] ^= byte,
        1 => bytes.insert(at, byte),
        2 => _ = bytes.remove(at),
        3 => bytes.truncate(at),
        4 => _ = lines.remove(line),
        5 => lines.insert(other, lines[line]),
        6 => lines.swap(line, other),
        _ => lines.truncate(line),
    }
    if kind < 4 { bytes } else { lines.concat() }
}

#[test]
fn segments_may_be_split_but_not_lost_renamed_or_added_to() {
    let log = Logged::new(200);
    let lines = log.lines();
    let segment = |first: usize| log.project.path(&format!("{AUDIT}/{first:020}.jsonl"));
    for range in [0..50, 50..100, 100..lines.len()] {
        fs::write(segment(range.start), lines[range].join("\n") + "\n").unwrap();
    }
    log.verify(&[]).success();
    fs::rename(segment(50), segment(51)).unwrap();
    log.verify(&[]).exits(1).says("should be named for record 50");
    fs::rename(segment(51), log.project.path(".door/audit/extra.jsonl")).unwrap();
    log.verify(&[]).exits(1).says("records 50 to 99 are missing").says("extra.jsonl is no segment");
}

#[test]
fn a_missing_or_altered_snapshot_is_named() {
    let log = Logged::new(200);
    let snapshot = log.project.files(".door/audit/policies").remove(0);
    fs::write(&snapshot, "{}").unwrap();
    log.verify(&[]).exits(1).says(snapshot.to_str().unwrap()).says("was altered");
    fs::remove_file(&snapshot).unwrap();
    log.verify(&[]).exits(1).says("record 1 names a policy snapshot").says("is missing");
}

#[test]
fn records_past_the_checkpoint_are_unsigned_and_not_good() {
    let log = Logged::new(200);
    let whole = log.lines().len();
    let forged = format!("{{\"seq\":{whole},\"time\":\"2026-06-02T00:00:00Z\",\"event\":\"stop\"}}\n{{\"seq\"");
    log.project.write(SEGMENT, log.project.read(SEGMENT) + &forged);
    log.verify(&[]).success().says("UNSIGNED: 1 record").says("unfinished last line");
    let verdict = log.verify(&["--json"]).json();
    assert_eq!((&verdict["signed"], &verdict["unsigned"]), (&whole.into(), &1.into()));
    log.verify(&["--strict"]).exits(1);
    log.audit(&["prove", &whole.to_string()]).exits(1).says("not signed yet");
}

#[test]
fn an_earlier_checkpoint_catches_a_rollback_and_a_fork() {
    let log = Logged::new(200);
    let kept = log.audit(&["checkpoint"]).success().stdout;
    assert_eq!(kept, log.project.read(CHECKPOINT));
    let kept = log.project.write("kept", format!("\u{feff}{}", kept.replace('\n', "\r\n")));
    let as_json = log.project.write("kept.json", log.audit(&["checkpoint", "--json"]).stdout);
    let since = ["--since", kept.to_str().unwrap(), "--since", as_json.to_str().unwrap()];
    necessary_door::harness::audit::write_log(&log.project.path(".door"), 200).unwrap();
    log.verify(&since).success().says("extends the earlier checkpoint");

    log.rewrite(|records| records[41]["sandbox"] = "someone-else".into());
    log.verify(&[]).success();
    log.verify(&since).exits(1).says("forked");
    log.rewrite(|records| records.truncate(100));
    log.verify(&since).exits(1).says("rolled back");

    let foreign = Logged::new(1);
    log.verify(&["--since", foreign.project.path(CHECKPOINT).to_str().unwrap()]).exits(1).says("not here");
    log.verify(&["--since", log.project.path(SEGMENT).to_str().unwrap()]).exits(2).says("not a checkpoint");
}

#[test]
fn a_proof_is_checked_without_the_log() {
    let log = Logged::new(2000);
    let auditor = Project::empty();
    let check = |proof: &str, key: &str| {
        auditor.write("one.tlog-proof", proof);
        auditor.door(&["audit", "verify", "one.tlog-proof", "--key", key])
    };
    let lines = log.lines();
    for seq in [0, 1234, lines.len() - 1] {
        check(&log.audit(&["prove", &seq.to_string()]).success().stdout, &log.key).success().says(&lines[seq]);
    }
    let (proof, other) = (log.audit(&["prove", "41"]).stdout, log.audit(&["prove", "42"]).stdout);
    check(&proof.replace("index 41", "index 42"), &log.key).exits(1);
    check(&proof.replace(proof.lines().nth(1).unwrap(), other.lines().nth(1).unwrap()), &log.key).exits(1);
    check(&proof.replace("index 41", "index 18446744073709551615"), &log.key).exits(1).says("FAILED");
    check(&proof, &Logged::new(1).key).exits(1);
    log.audit(&["prove", "99999"]).exits(1).says("there is no record 99999");
}

#[test]
fn a_folder_that_is_no_log_is_named_as_such() {
    let log = Logged::new(1);
    fs::create_dir(log.project.path("empty")).unwrap();
    log.project.write("foreign/notes.txt", "");
    for command in
        [&["verify"][..], &["log"], &["replay"], &["report", "--out", "r.html"], &["export", "--sandbox", "a"]]
    {
        for (folder, code, words) in [
            ("empty", 1, "empty is empty"),
            ("foreign", 1, "not an audit log"),
            (".door", 1, "but .door/audit is"),
            ("absent", 2, "there is no log at absent"),
        ] {
            log.audit(&[command, &[folder, "--key", &log.key]].concat()).exits(code).says(words);
        }
    }
    log.project.write(SEGMENT, "x".repeat(3 << 20));
    log.verify(&[]).exits(1).says("over 1 MiB");
    fs::remove_file(log.project.path(CHECKPOINT)).unwrap();
    log.verify(&[]).exits(1).says("checkpoint is missing");
}

#[test]
fn any_key_of_a_chain_verifies_it_all() {
    let log = Logged::new(200);
    let kept = log.project.write("kept", log.project.read(CHECKPOINT));
    let [first, second] = [(); 2].map(|()| log.audit(&["rotate", "--json"]).success().json());
    let [first_log, second_log] = [&first, &second].map(|rotation| rotation["sealed"].as_str().unwrap());
    assert_eq!(log.audit(&["key"]).stdout.trim(), second["key"]);
    for key in [&log.key, first["key"].as_str().unwrap(), second["key"].as_str().unwrap()] {
        let verdict = log.audit(&["verify", AUDIT, "--key", key, "--since", "kept", "--json"]).success().json();
        assert_eq!(verdict["logs"].as_array().unwrap().len(), 3);
    }
    log.audit(&["verify", first_log, "--key", &log.key]).success().says("goes on in a log that was not checked");
    log.audit(&["log", "--sandbox", "eval-0"]).success().says("pypi:project-");

    fs::rename(log.project.path(second_log), log.project.path("archived")).unwrap();
    log.verify(&[]).exits(1).says("no key leads to this log");
    log.audit(&["verify", AUDIT, "archived", "--key", &log.key]).success();
    fs::remove_dir_all(log.project.path(first_log)).unwrap();
    log.audit(&["verify"]).success().says("which was not checked");
    log.audit(&["verify", "--since", kept.to_str().unwrap()]).exits(1).says("not here");
}
