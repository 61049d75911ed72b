//! A lockfile can name any path to include, so it is read on a thread that Landlock keeps inside a scratch folder.
#![no_main]

use std::{fs, thread};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    fs::write(&path, bytes).unwrap();
    let read = || {
        let rules = Ruleset::default().handle_access(AccessFs::from_all(ABI::V1)).unwrap().create().unwrap();
        let rules = rules.add_rules(path_beneath_rules([folder.path()], AccessFs::from_read(ABI::V1))).unwrap();
        assert_eq!(rules.restrict_self().unwrap().ruleset, RulesetStatus::FullyEnforced, "this target needs Landlock");
        necessary_door::harness::fuzz::lockfile(&path);
    };
    thread::scope(|scope| drop(scope.spawn(read)));
});
