use std::fs::OpenOptions;
use std::io::Write;

use super::*;
use crate::audit::reader::LINE_LIMIT;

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
    let event = Event::Lockdown { on: true, set: None, by: None, why: None };
    let record = Record { seq: 7, time: Timestamp::UNIX_EPOCH, event };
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
    let tail: Vec<_> = log.folder.records_since(3).unwrap().map(|record| record.unwrap().event).collect();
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
    let (late, later) = (log.checkpoint().unwrap().unwrap(), log.checkpoint().unwrap().unwrap());
    log.append([Event::Heartbeat]).unwrap();
    let newest = log.sign().unwrap();
    assert_eq!(late.publish().unwrap(), newest);
    assert!(log.checkpoint().unwrap().is_none());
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
    let large = Event::Policy { list: "x".repeat(LINE_LIMIT - 100), policy: None, targets: None };
    log.append(vec![large; 65]).unwrap();
    log.append([Event::Stop]).unwrap();
    log.sign().unwrap();
    assert_eq!(log.folder.segments().unwrap(), [0, 65]);
    assert!(log.append([Event::Policy { list: "x".repeat(LINE_LIMIT), policy: None, targets: None }]).is_err());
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

/// A log with 2 signed records and `batches` more of one each, and the bytes of its segment.
fn busy_log(state: &State, batches: usize) -> (Log, Vec<u8>) {
    let mut log = signed_log(state, 2);
    (0..batches).for_each(|_| _ = log.append([Event::Heartbeat]).unwrap());
    (log, fs::read(first_segment(state)).unwrap())
}

fn first_lines(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[..=memchr::memchr_iter(b'\n', bytes).nth(count - 1).unwrap()]
}

#[test]
fn only_a_busy_log_has_a_ring() {
    let (_folder, state) = state();
    let (mut log, _) = busy_log(&state, 8);
    assert!(!Ring::path(&state).exists());
    log.append([Event::Heartbeat]).unwrap();
    assert!(Ring::path(&state).exists() && log.ring.is_ahead());
    log.sign().unwrap();
    assert!(!log.ring.is_ahead());
    log.close().unwrap();
    assert!(!Ring::path(&state).exists());
}

#[test]
fn what_a_power_cut_takes_from_a_segment_comes_back_from_the_ring() {
    let (_folder, state) = state();
    let (_, whole) = busy_log(&state, 20);
    let (ring, synced) = (fs::read(Ring::path(&state)).unwrap(), first_lines(&whole, 10));
    let with_hole = [synced, &[0; 100], &whole[synced.len() + 100..]].concat();
    for left in [synced, &whole[..synced.len() + 70], &with_hole, &whole] {
        fs::write(first_segment(&state), left).unwrap();
        fs::write(Ring::path(&state), &ring).unwrap();
        assert_eq!(Log::open(&state).unwrap().next_seq(), 22);
        assert_eq!(fs::read(first_segment(&state)).unwrap(), whole);
        assert!(!Ring::path(&state).exists());
    }
}

#[test]
fn a_log_that_does_not_lead_up_to_the_ring_is_refused_with_nothing_written() {
    let (folder, state) = state();
    let (_, whole) = busy_log(&state, 12);
    let ring = fs::read(Ring::path(&state)).unwrap();
    let shifted = [first_lines(&whole, 1), &whole].concat();
    for (left, why) in [(&shifted[..], "cannot be continued"), (first_lines(&whole, 9), "does not lead up to them")] {
        fs::write(first_segment(&state), left).unwrap();
        assert!(refusal(&state).contains(why) && Ring::is_needed(&state), "{why}");
        assert!(fs::read(first_segment(&state)).unwrap() == left && fs::read(Ring::path(&state)).unwrap() == ring);
    }
    fs::rename(state.audit(), folder.path().join("evidence")).unwrap();
    fs::remove_file(state.signing_key()).unwrap();
    Log::open(&state).unwrap();
    let mut kept = fs::read_dir(state.root()).unwrap().map(|entry| fs::read(entry.unwrap().path()));
    assert!(kept.any(|bytes| bytes.is_ok_and(|bytes| bytes == ring)));
}

#[test]
fn a_removed_ring_is_made_again() {
    let (_folder, state) = state();
    let (mut log, _) = busy_log(&state, 9);
    fs::remove_file(Ring::path(&state)).unwrap();
    log.sign().unwrap();
    (0..9).for_each(|_| _ = log.append([Event::Heartbeat]).unwrap());
    assert!(Ring::path(&state).exists() && !Ring::is_needed(&state));
}

#[cfg(target_os = "linux")]
#[test]
fn a_log_on_another_file_system_has_no_ring() {
    let ((disk, _), memory) = (state(), tempfile::tempdir_in("/dev/shm").unwrap());
    let state = State(memory.path().into());
    std::os::unix::fs::symlink(disk.path(), state.audit()).unwrap();
    assert!(!busy_log(&state, 30).0.ring.is_ahead() && !Ring::path(&state).exists());
}

#[test]
fn a_ring_gives_nothing_from_a_damaged_byte_on() {
    let (_folder, state) = state();
    let (_, whole) = busy_log(&state, 11);
    let ring = fs::read(Ring::path(&state)).unwrap();
    let frame = memchr::memmem::find(&ring, b"heartbeat\"}\n").unwrap() + b"heartbeat\"}\n".len();
    for at in (frame..2 * frame).step_by(3) {
        let mut damaged = ring[..4 * frame].to_vec();
        damaged[at] ^= 0x81;
        fs::write(first_segment(&state), first_lines(&whole, 10)).unwrap();
        fs::write(Ring::path(&state), damaged).unwrap();
        Log::open(&state).unwrap();
        assert_eq!(fs::read(first_segment(&state)).unwrap(), first_lines(&whole, 11), "byte {at}");
    }
}

#[test]
fn a_full_ring_starts_again_and_its_earlier_round_stays_out() {
    let (_folder, state) = state();
    let (mut log, _) = busy_log(&state, 8);
    // Three fill the ring, the fourth is synced in its segment, and the fifth lies over the first.
    let large = || [Event::Policy { list: "x".repeat(300_000), policy: None, targets: None }];
    (0..5).for_each(|_| _ = log.append(large()).unwrap());
    let whole = fs::read(first_segment(&state)).unwrap();
    fs::write(first_segment(&state), first_lines(&whole, 14)).unwrap();
    assert_eq!(Log::open(&state).unwrap().next_seq(), 15);
    assert!(fs::read(first_segment(&state)).unwrap() == whole);
}

#[test]
fn a_ring_hides_no_change_to_signed_records_and_enters_no_other_log() {
    let (_folder, state) = state();
    let (mut log, whole) = busy_log(&state, 10);
    log.sign().unwrap();
    fs::write(first_segment(&state), first_lines(&whole, 11)).unwrap();
    assert!(refusal(&state).contains("12 records were signed, and only 11"));

    let (_other_folder, other) = self::state();
    let (_, others) = busy_log(&other, 8);
    fs::copy(Ring::path(&state), Ring::path(&other)).unwrap();
    Log::open(&other).unwrap();
    assert_eq!(fs::read(first_segment(&other)).unwrap(), others);
}

#[test]
fn a_ring_that_cannot_be_written_costs_only_time() {
    let (_folder, state) = state();
    let mut log = signed_log(&state, 2);
    std::os::unix::fs::symlink("missing/ring", Ring::path(&state)).unwrap();
    (0..30).for_each(|_| _ = log.append([Event::Heartbeat]).unwrap());
    assert!(!log.ring.is_ahead());
    assert_eq!(Log::open(&state).unwrap().next_seq(), 32);
}

#[test]
fn a_ring_of_version_1_opens_and_a_later_one_is_left_alone() {
    let (_folder, state) = state();
    fs::create_dir(state.root()).unwrap();
    let key = "PRIVATE+KEY+door.example/audit+bd57b877+AQABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";
    fs::write(state.signing_key(), key).unwrap();
    Log::open(&state).unwrap();
    let line = b"{\"seq\":0,\"time\":\"2026-01-01T00:00:00.000000Z\",\"event\":\"stop\"}\n";
    let ring = |version| [[version, 0x64062008, 0, 0, 0, 62].map(u64::to_be_bytes).as_flattened(), line].concat();
    fs::write(Ring::path(&state), ring(2)).unwrap();
    assert!(refusal(&state).contains("audit.ring has version 2. Upgrade door"));
    fs::write(Ring::path(&state), ring(1)).unwrap();
    Log::open(&state).unwrap();
    assert_eq!(events(&state), [Event::Stop]);
}
