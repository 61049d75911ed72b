use std::fs;
use std::path::PathBuf;

use jiff::SignedDuration;
use tempfile::TempDir;

use super::*;
use crate::audit::record::Request;
use crate::config::State;
use crate::keeper::state_writer::{StateWriter, with_terms};
use crate::link::{Access, Order, access};

struct Books {
    writer: StateWriter,
    folder: TempDir,
}

impl Books {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("pass.key"), "").unwrap();
        Self::on(folder)
    }

    fn on(folder: TempDir) -> Self {
        let state = State(folder.path().into());
        let Access::Direct(lock) = access(&state).unwrap() else { panic!("no door runs here") };
        Self { writer: StateWriter::open(&state, lock).unwrap(), folder }
    }

    /// Nothing is saved on the way down.
    fn crash(mut self, meanwhile: impl FnOnce(PathBuf)) -> Self {
        self.writer.log.sign().unwrap();
        let file = self.file();
        drop(self.writer);
        meanwhile(file);
        Self::on(self.folder)
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("passes.json")
    }

    fn size(&self) -> u64 {
        self.file().metadata().unwrap().len()
    }

    /// One request with each. The gate is given none, as in an earlier run.
    fn spend(&mut self, passes: &[Pass]) {
        let request = |pass: &Pass| {
            let fields = serde_json::json!({
                "sandbox": pass.name, "pass": pass.id, "peer": "192.0.2.1:1", "method": "GET", "path": "/",
                "decision": "allow", "reason": "pinned", "status": 200, "size": 10,
            });
            Event::Request(serde_json::from_value::<Request>(fields).unwrap())
        };
        self.writer.open_passes(passes.iter());
        self.writer.append(passes.iter().map(request)).unwrap();
    }

    fn requests(&mut self, pass: &Pass) -> u64 {
        self.writer.open_passes([pass].into_iter());
        self.writer.usage.give(pass).unwrap().requests
    }

    fn tend(&mut self) {
        self.writer.usage.tend(&self.writer.log).unwrap();
    }
}

/// Each was issued so many days ago, for one.
fn passes(ids: std::ops::Range<u128>, days_ago: i64) -> Vec<Pass> {
    let issued = Timestamp::now() - SignedDuration::from_hours(24 * days_ago + 1);
    let pass = |id| Pass {
        id: PassId(id),
        name: format!("eval-{id}"),
        list: "default".into(),
        deny: Vec::new(),
        as_of: None,
        max_requests: 5,
        max_bytes: None,
        labels: BTreeMap::new(),
        issued,
        expires: issued + SignedDuration::from_hours(24),
    };
    ids.map(pass).collect()
}

#[test]
fn an_account_takes_80_bytes() {
    assert_eq!(size_of::<Account>(), 80);
}

#[test]
fn a_save_adds_only_what_has_changed() {
    let (mut books, passes) = (Books::new(), passes(0..300, 0));
    books.spend(&passes);
    books.writer.close().unwrap();
    let before = fs::read(books.file()).unwrap();
    books.spend(&passes[..1]);
    books.writer.close().unwrap();
    let after = fs::read(books.file()).unwrap();
    assert!(after.starts_with(&before) && after.len() - before.len() < 400, "{}", after.len() - before.len());
    books.writer.close().unwrap();
    assert_eq!(books.size(), after.len() as u64);
}

#[test]
fn budgets_are_exact_wherever_the_file_was_cut_or_changed() {
    let (mut books, passes) = (Books::new(), passes(0..2, 0));
    for round in 0..3 {
        books.spend(&passes[..1 + round % 2]);
        books.writer.close().unwrap();
    }
    let whole = fs::read(books.file()).unwrap();
    let lines = Vec::from_iter(whole.split_inclusive(|byte| *byte == b'\n'));
    let cut = (1..lines.len()).map(|kept| [&lines[..kept].concat()[..], &lines[kept][..9]].concat());
    let lacking = (1..lines.len()).map(|gone| [&lines[..gone], &lines[gone + 1..]].concat().concat());
    let refilled = String::from_utf8_lossy(&whole).replace("[3,30]", "[0,30]").into_bytes();
    assert_ne!(refilled, whole);
    for damaged in cut.chain(lacking).chain([refilled]) {
        books = books.crash(|file| fs::write(file, &damaged).unwrap());
        assert_eq!([books.requests(&passes[0]), books.requests(&passes[1])], [3, 1]);
    }
}

#[test]
fn terms_that_the_file_loses_while_it_is_open_come_from_the_logs() {
    let cut: fn(&[u8]) -> Vec<u8> = |whole| whole[..whole.len() / 2].to_vec();
    for (damage, is_saved_first) in [(cut, true), (cut, false), (|whole| vec![0; whole.len()], false)] {
        let (mut books, passes) = (Books::new(), passes(0..6, 0));
        books.spend(&passes);
        passes.iter().for_each(|pass| assert_eq!(books.requests(pass), 1));
        books.writer.close().unwrap();
        fs::write(books.file(), damage(&fs::read(books.file()).unwrap())).unwrap();
        if is_saved_first {
            books.writer.close().unwrap();
        }
        let writer = &mut books.writer;
        assert_eq!(writer.usage.list(&writer.controls, &writer.revoked_passes, None, (0, 100)).0.len(), 6);
        writer.carry_out(Order::RotateLog).unwrap();
        passes.iter().for_each(|pass| assert_eq!(writer.name_for_gate(pass.id).as_ref(), Some(&pass.name)));
        books = books.crash(drop);
        assert_eq!(books.writer.usage.pass(passes[5].id).as_ref(), Some(&passes[5]));
    }
}

#[test]
fn a_later_version_is_refused() {
    let Books { writer, folder } = Books::new();
    fs::write(folder.path().join("passes.json"), "{\"version\":3}\n").unwrap();
    let error = PassUsage::open(&State(folder.path().into()), &writer.log).err().unwrap();
    assert!(error.to_string().contains("version 3. Upgrade door"), "{error}");
}

#[test]
fn ended_passes_are_pruned_and_have_nothing_left_whatever_the_clock_says() {
    let (mut books, old, live) = (Books::new(), passes(0..400, 3), passes(400..410, 0));
    books.spend(&old);
    books.spend(&live);
    books.writer.close().unwrap();
    let before = books.size();
    books.tend();
    books.tend();
    assert!(books.writer.usage.accounts.all().len() == 10 && books.size() < before / 10);

    books = books.crash(drop);
    assert_eq!([books.requests(&old[0]), books.requests(&live[0])], [u64::MAX, 1]);
    books.writer.carry_out(Order::RotateLog).unwrap();
    books = books.crash(|file| {
        fs::remove_dir_all(file.with_file_name("audit/sealed")).unwrap();
        fs::remove_file(file).unwrap();
    });
    assert_eq!([books.requests(&old[1]), books.requests(&live[1])], [u64::MAX, 1]);
}

#[test]
fn what_is_spent_while_the_file_is_written_anew_is_in_it() {
    let (mut books, passes) = (Books::new(), passes(0..10_002, 0));
    books.spend(&passes[..10_001]);
    books.writer.close().unwrap();
    fs::remove_file(books.file()).unwrap();
    books.writer.usage.next = Some((Ledger::new(&books.file()), Vec::new()));
    books.tend();
    assert!(!books.file().exists());
    books.spend(&[passes[0].clone(), passes[10_001].clone()]);
    books.tend();
    assert!(books.file().exists());
    books = books.crash(drop);
    assert_eq!([0, 1, 10_001].map(|at| books.requests(&passes[at])), [2, 1, 1]);

    let (mut listed, mut next) = (0, Some(0));
    while let Some(from) = next {
        let (page, after) =
            books.writer.usage.list(&books.writer.controls, &books.writer.revoked_passes, None, (from, 4000));
        (listed, next) = (listed + page.len(), after);
    }
    assert_eq!(listed, passes.len());

    // More than a new log repeats the terms of.
    books.writer.carry_out(Order::RotateLog).unwrap();
    books = books.crash(|file| {
        fs::remove_dir_all(file.with_file_name("audit/sealed")).unwrap();
        fs::remove_file(file).unwrap();
    });
    assert_eq!(books.writer.usage.pass(passes[0].id), None);
    assert_eq!([0, 1, 10_001].map(|at| books.requests(&passes[at])), [2, 1, 1]);
    assert_eq!(books.writer.usage.pass(passes[0].id).as_ref(), Some(&passes[0]));
}

#[test]
fn a_rotation_that_ended_halfway_loses_no_budget_and_is_finished() {
    let (mut books, passes) = (Books::new(), passes(0..2, 0));
    books.spend(&passes);
    books.writer.log.rotate().unwrap();
    let (revoked, revoked_passes, spent) = Default::default();
    let half = Event::Carried {
        revoked,
        revoked_passes,
        lapsed: None,
        rotated: None,
        spent,
        latest: None,
        ended: None,
        more: true,
        running: false,
    };
    books.writer.log.append([with_terms(SandboxAction::Opened, &passes[0]), half]).unwrap();
    books = books.crash(drop);
    assert_eq!(books.requests(&passes[0]), 1);
    books = books.crash(|file| fs::remove_dir_all(file.with_file_name("audit/sealed")).unwrap());
    assert!(!books.file().exists());
    assert_eq!(books.requests(&passes[1]), 1);
}
