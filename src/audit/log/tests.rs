use std::fs::OpenOptions;

use super::*;

fn state() -> (tempfile::TempDir, State) {
    let folder = tempfile::tempdir().unwrap();
    let state = State(folder.path().join("state"));
    (folder, state)
}

fn signed_log(state: &State, records: usize) -> Log {
    let mut log = Log::open(state).unwrap();
    log.append(vec![Event::Heartbeat; records]).unwrap();
    log.sign().unwrap();
    log
}

fn events(state: &State) -> Vec<Event> {
    crate::audit::records(state).unwrap().map(|record| record.unwrap().event).collect()
}

fn first_segment(state: &State) -> std::path::PathBuf {
    Folder::at(state.audit()).segment_path(0)
}

fn refusal(state: &State) -> String {
    Log::open(state).err().expect("the log must not open").to_string()
}

#[test]
fn a_line_is_what_its_record_serialises_to() {
    let record = Record { seq: 7, time: Timestamp::UNIX_EPOCH, event: Event::Lockdown { on: true } };
    let mut line = Vec::new();
    write_lines(&mut line, 7, record.time, [record.event.clone()]).unwrap();
    assert_eq!(str::from_utf8(&line).unwrap(), serde_json::to_string(&record).unwrap() + "\n");
}

#[test]
fn a_torn_line_is_cut_and_described_and_unsigned_records_stay() {
    let (_folder, state) = state();
    signed_log(&state, 3).append([Event::Stop]).unwrap();
    OpenOptions::new().append(true).open(first_segment(&state)).unwrap().write_all(b"{\"seq\":4").unwrap();
    let log = Log::open(&state).unwrap();
    let tail: Vec<_> = log.records_since(3).unwrap().map(|record| record.unwrap().event).collect();
    assert_eq!(tail, [Event::Stop, Event::Recovered { bytes: 8, sha256: Digest::of("{\"seq\":4") }]);
}

#[test]
fn a_lost_stale_or_damaged_edge_is_rebuilt() {
    let (_folder, state) = state();
    signed_log(&state, 3);
    let stale = fs::read_to_string(Edge::path(&state)).unwrap();
    let note = signed_log(&state, 4).sign().unwrap();
    for edge in [stale.as_str(), "", &stale.replace("\"offset\":1", "\"offset\":2"), &stale.replace(":2,", ":3,")] {
        fs::write(Edge::path(&state), edge).unwrap();
        let log = Log::open(&state).unwrap();
        assert_eq!(log.publisher.signer.sign(&log.edge.tree).unwrap(), note);
    }
}

#[test]
fn a_key_never_signs_a_fork() {
    let (_folder, state) = state();
    let older_note = signed_log(&state, 2).sign().unwrap();
    let older = fs::read(first_segment(&state)).unwrap();
    signed_log(&state, 2);
    let whole = fs::read_to_string(first_segment(&state)).unwrap();

    fs::write(first_segment(&state), whole.replace("\"seq\":3,\"time\":\"2", "\"seq\":3,\"time\":\"3")).unwrap();
    assert!(refusal(&state).contains("not the ones that were signed"));
    fs::write(first_segment(&state), &older).unwrap();
    assert!(refusal(&state).contains("4 records were signed, and only 2"));
    fs::write(state.audit().join("checkpoint"), older_note).unwrap();
    assert!(refusal(&state).contains("4 records were signed, and only 2"));
    fs::remove_file(state.audit().join("checkpoint")).unwrap();
    assert!(refusal(&state).contains("checkpoint is missing"));
    fs::remove_dir_all(state.audit()).unwrap();
    assert!(refusal(&state).contains("never signs two logs"));
    fs::remove_file(state.signing_key()).unwrap();
    assert_eq!(Log::open(&state).unwrap().next_seq(), 0);
}

#[test]
fn a_log_without_its_key_does_not_open() {
    let (_folder, state) = state();
    signed_log(&state, 1);
    fs::remove_file(state.signing_key()).unwrap();
    assert!(refusal(&state).contains("signing.key is missing"));
}

#[test]
fn appends_fail_while_the_segment_is_away() {
    let (folder, state) = state();
    let mut log = signed_log(&state, 1);
    let away = folder.path().join("away");
    fs::rename(first_segment(&state), &away).unwrap();
    assert!(log.append([Event::Stop]).is_err());
    fs::copy(&away, first_segment(&state)).unwrap();
    assert!(log.append([Event::Stop]).is_err());
    fs::rename(&away, first_segment(&state)).unwrap();
    assert_eq!(log.append([Event::Stop]).unwrap(), 1);
}

#[test]
fn an_older_checkpoint_replaces_neither_a_newer_nor_the_next_log() {
    let (_folder, state) = state();
    let mut log = Log::open(&state).unwrap();
    log.append([Event::Heartbeat]).unwrap();
    let (late, later) = (log.checkpoint().unwrap(), log.checkpoint().unwrap());
    log.append([Event::Heartbeat]).unwrap();
    let newest = log.sign().unwrap();
    assert_eq!(late.publish().unwrap(), newest);
    assert!(log.checkpoint().is_none());
    log.rotate().unwrap();
    later.publish().unwrap();
    assert_eq!(log.folder.checkpoint().unwrap().text, log.sign().unwrap());
}

#[test]
fn a_log_that_cannot_be_moved_is_not_sealed() {
    let (folder, state) = state();
    let mut log = signed_log(&state, 1);
    fs::rename(state.audit(), folder.path().join("elsewhere")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", state.audit()).unwrap();
    assert!(log.rotate().err().unwrap().to_string().contains("no link or mount point"));
    assert_eq!(log.append([Event::Stop]).unwrap(), 1);
}

#[test]
fn a_full_segment_is_followed_by_another() {
    let (_folder, state) = state();
    let mut log = Log::open(&state).unwrap();
    let large = Event::Policy { list: "x".repeat(LINE_LIMIT - 100), policy: None };
    log.append(vec![large; 65]).unwrap();
    log.append([Event::Stop]).unwrap();
    log.sign().unwrap();
    assert_eq!(log.folder.segments().unwrap(), [0, 65]);
    assert!(log.append([Event::Policy { list: "x".repeat(LINE_LIMIT), policy: None }]).is_err());
    assert_eq!(Log::open(&state).unwrap().append([Event::Stop]).unwrap(), 66);
}

#[test]
fn a_rotation_that_was_cut_short_is_finished() {
    type Undo = fn(&State, &Rotation);
    let nothing: Undo = |_, _| ();
    let last_move: Undo = |state, _| fs::rename(state.audit(), state.root().join("audit.next")).unwrap();
    for undo in [nothing, last_move] {
        let (_folder, state) = state();
        let mut log = signed_log(&state, 1);
        log.rotate().unwrap();
        // A crash just after the sealing record.
        let next_key = rotation::next_signer(&state).unwrap().key.to_string();
        log.append([Event::Sealed { next_key: next_key.clone() }]).unwrap();
        let mut log = Log::open(&state).unwrap();
        assert_eq!(log.verifier_key(), next_key);
        let rotation = log.rotate().unwrap();
        undo(&state, &rotation);
        assert_eq!(Log::open(&state).unwrap().verifier_key(), rotation.key);
        assert_eq!((Folder::chain(&state.audit()).unwrap().len(), events(&state).len()), (4, 7));
    }
}
