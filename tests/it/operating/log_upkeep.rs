//! Logs that the door rotates, compresses and deletes by itself.

use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;

use flate2::read::MultiGzDecoder;

use super::{HELLO, PAGE, wheel_path};
use crate::support::{Door, Project, Upstream, catalogue, eventually};

const SEALED: &str = ".door/audit/sealed";

fn sealed_files(project: &Project, ending: &str) -> Vec<PathBuf> {
    project.files(SEALED).into_iter().filter(|path| path.to_string_lossy().ends_with(ending)).collect()
}

fn token(project: &Project, arguments: &[&str]) -> String {
    project.door(&[&["sandbox", "create"], arguments].concat()).success().stdout.trim().to_owned()
}

#[test]
fn a_log_is_rotated_by_size_or_by_age_and_no_answer_goes_missing() {
    for setting in ["rotate_size = 5000", "rotate_every = \"1s\""] {
        let upstream = Upstream::with_catalogue();
        let project = Project::locked(&upstream, HELLO);
        let key = project.door(&["audit", "key"]).success().stdout;
        project.configure(&format!("[audit]\n{setting}"));
        let door = project.serve();
        let (sandbox, mut answers) = (door.client().token(&token(&project, &["a"])), 0);
        eventually("it has been rotated twice", || {
            sandbox.get(PAGE).expect(200);
            answers += 1;
            sealed_files(&project, "checkpoint").len() >= 2
        });
        door.stop();
        assert_eq!(sealed_files(&project, ".gz"), [] as [PathBuf; 0], "nothing is compressed unless that is asked for");
        project.door(&["audit", "verify", "--strict", "--key", key.trim()]).success();
        assert_eq!(project.door(&["audit", "replay", "--json"]).success().json()["replayed"], answers);
        assert_eq!(project.door(&["sandbox", "list", "--json"]).success().json()["sandboxes"][0]["requests"], answers);
    }
}

#[test]
fn every_reader_gives_of_a_compressed_log_what_it_gave_of_the_plain_one() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    let door = project.serve();
    door.client().token(&token(&project, &["a"])).get(&wheel_path("hello")).expect(200);
    door.stop();
    let sealed = project.door(&["audit", "rotate", "--json"]).success().json()["sealed"].as_str().unwrap().to_owned();
    let key = project.door(&["audit", "key"]).success().stdout;
    let read = || {
        let commands: [&[&str]; 7] = [
            &["verify", "--json"],
            &["log"],
            &["policy"],
            &["replay", "--json"],
            &["report", "--out", "-"],
            &["export", "--sandbox", "a"],
            &["prove", "1"],
        ];
        // The sealed log's own key is in the record that continues it.
        let own = project.events("continued")[0]["previous_key"].as_str().unwrap().to_owned();
        commands
            .map(|command| project.door(&[&["audit"], command, &[&sealed, "--key", &own]].concat()).success().stdout)
    };
    let plain_path = sealed_files(&project, ".jsonl").remove(0);
    let (before, text) = (read(), fs::read(&plain_path).unwrap());

    project.configure("[audit]\ncompress = true");
    let door = project.serve();
    eventually("it is compressed", || !plain_path.exists());
    door.stop();
    let (path, mut unpacked) = (sealed_files(&project, ".jsonl.gz").remove(0), Vec::new());
    let compressed = fs::read(&path).unwrap();
    MultiGzDecoder::new(&compressed[..]).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == text && compressed.len() < text.len());
    assert_eq!(read(), before);

    project.allowlist("default", "");
    project.door(&["lock"]).success();
    project.door(&["store", "gc"]).success();
    assert!(project.stored(&catalogue::wheel("hello", "1.0.0").sha256()).is_some(), "the sealed log has served it");

    let verify = || project.door(&["audit", "verify", "--key", key.trim()]);
    fs::write(&plain_path, &text).unwrap();
    verify().success();
    let mut forged = flate2::write::GzEncoder::new(fs::File::create(&path).unwrap(), flate2::Compression::fast());
    forged.write_all(String::from_utf8_lossy(&text).replace("\"allow\"", "\"deny\"").as_bytes()).unwrap();
    forged.finish().unwrap();
    verify().exits(1).says("differs from the plain segment");
    fs::remove_file(&plain_path).unwrap();
    verify().exits(1).says(".jsonl.gz:").says("is not what was signed");
    fs::write(&path, &compressed[..compressed.len() / 2]).unwrap();
    verify().exits(1).says("cannot read");
}

#[test]
fn switches_and_budgets_are_restored_from_a_compressed_log() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    let door = project.serve();
    let (revoked, spent) = (token(&project, &["revoked"]), token(&project, &["spent", "--max-requests", "1"]));
    door.client().token(&spent).get(PAGE).expect(200);
    project.door(&["sandbox", "revoke", "revoked"]).success();
    door.stop();
    project.door(&["audit", "rotate"]).success();
    // As after a crash before anything was restated. No door has signed more than the first record.
    let live = ".door/audit/00000000000000000000.jsonl";
    let first = project.read(live).lines().next().unwrap().to_owned();
    project.write(live, format!("{first}\n"));
    let signer = signed_note::StandardSigner::new(project.read(".door/signing.key").trim()).unwrap();
    let origin = project.read(".door/audit/checkpoint").lines().next().unwrap().to_owned();
    let text = format!("{origin}\n1\n{}\n", tlog_tiles::record_hash(first.as_bytes()));
    let mut note = signed_note::Note::new(text.as_bytes(), &[]).unwrap();
    note.add_sigs(&[&signer]).unwrap();
    project.write(".door/audit/checkpoint", note.to_bytes());
    for file in ["audit.edge", "controls.json", "passes.json"] {
        fs::remove_file(project.path(".door").join(file)).unwrap();
    }
    let plain = sealed_files(&project, ".jsonl").remove(0);
    fs::write(plain.with_extension("jsonl.gz"), crate::support::gzip(&fs::read(&plain).unwrap())).unwrap();
    fs::remove_file(plain).unwrap();

    let door = project.serve();
    assert!(door.client().token(&revoked).get(PAGE).expect(403).reason.contains("revoked"));
    assert!(door.client().token(&spent).get(PAGE).expect(403).reason.contains("budget"));
    door.stop();

    project.write(&format!("{live}.gz"), crate::support::gzip(project.read(live).as_bytes()));
    fs::remove_file(project.path(live)).unwrap();
    project.door(&["serve"]).exits(1).says("Unpack it");
    assert!(!project.path(live).exists());
}

#[test]
fn only_logs_that_are_past_their_time_are_deleted_and_nothing_is_lifted() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    let door = project.serve();
    let revoked = token(&project, &["a"]);
    project.door(&["sandbox", "revoke", "a"]).success();
    let rotate =
        || project.door(&["audit", "rotate", "--json"]).success().json()["sealed"].as_str().unwrap().to_owned();
    let (first, second, old) = (rotate(), rotate(), project.path(SEALED).join("20200101T000000.000000Z"));
    project.write("final", project.read(&format!("{first}/checkpoint")));
    door.stop();
    fs::rename(project.path(&first), &old).unwrap();

    project.configure("[audit]\ndelete_after = \"0s\"");
    project.door(&["serve"]).exits(2).says("door.toml:").says("at least");
    project.configure("[audit]\ndelete_after = \"30d\"\ncompress = true");
    let door = project.serve();
    eventually("the newer one has been seen to", || sealed_files(&project, ".jsonl").is_empty());
    door.stop().says("is deleted");
    assert!(!old.exists() && project.path(&second).exists() && !project.path(".door/audit.deleted").exists());
    project.door(&["audit", "verify"]).success().says("which was not checked");
    project.door(&["audit", "verify", "--strict", "--since", "final"]).success();
    fs::remove_file(project.path(".door/controls.json")).unwrap();
    project.serve().client().token(&revoked).get(PAGE).expect(403);
}

#[test]
fn a_slow_reader_misses_no_log_that_is_sealed_meanwhile() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    let door = project.serve();
    // More than the command's buffer and its pipe hold, so that it waits inside the first log.
    (0..1000).for_each(|_| drop(door.get(PAGE)));
    project.door(&["audit", "rotate"]).success();
    door.client().token(&token(&project, &["middle"])).get(PAGE).expect(200);
    let mut reader = project.command(&["audit", "log", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut text) = (reader.stdout.take().unwrap(), String::new());
    output.read_exact(&mut [0]).unwrap();
    project.door(&["audit", "rotate"]).success();
    door.get(PAGE).expect(200);
    output.read_to_string(&mut text).unwrap();
    assert!(reader.wait().unwrap().success());
    assert_eq!(text.matches(r#""event":"request""#).count(), 1002);
}

#[test]
fn a_log_says_by_itself_whether_a_door_ran_on_into_it() {
    for is_running in [true, false] {
        let upstream = Upstream::with_catalogue();
        let project = Project::locked(&upstream, HELLO);
        let door = Some(project.serve()).filter(|_| is_running);
        let sealed = project.door(&["audit", "rotate", "--json"]).success().json();
        project.write("final", project.read(&format!("{}/checkpoint", sealed["sealed"].as_str().unwrap())));
        door.map(Door::kill);
        fs::remove_dir_all(project.path(SEALED)).unwrap();
        let live = ".door/audit/00000000000000000000.jsonl";
        let seq = project.read(live).lines().count();
        let unsigned = format!("{{\"seq\":{seq},\"time\":\"2026-01-01T00:00:00Z\",\"event\":\"heartbeat\"}}\n");
        project.write(live, project.read(live) + &unsigned);
        project.serve().stop();
        let why = if is_running { "A crash leaves such records" } else { "is in an earlier log, which is not here" };
        project.door(&["audit", "verify", "--strict", "--since", "final"]).exits(i32::from(!is_running)).says(why);
    }
}

#[test]
fn the_first_key_leads_to_each_sealed_log_and_a_proof_names_the_key_that_it_needs() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, HELLO);
    project.write("key", project.door(&["audit", "key"]).success().stdout);
    project.door(&["audit", "rotate"]).success();
    let second = project.door(&["audit", "rotate", "--json"]).success().json()["sealed"].as_str().unwrap().to_owned();
    project.door(&["audit", "checkpoint", &second, "--key", "key"]).success();
    project.door(&["audit", "prove", "0", &second, "--key", "key", "--out", "0.tlog-proof"]).success();
    project.door(&["audit", "verify", "0.tlog-proof", "--key", "key"]).exits(1).says("its own log's key");
}
