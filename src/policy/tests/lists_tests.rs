use std::fs;

use super::*;
use crate::policy::Lists;

fn folder(files: &[(&str, &str)]) -> (tempfile::TempDir, Lists) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let lists = Lists::new(folder.path());
    (folder, lists)
}

#[test]
fn a_name_cannot_lead_out_of_the_folder() {
    for name in ["a", "_shared", "1.b-c_d", &"a".repeat(128)] {
        assert_eq!(Lists::parse_name(name).as_deref(), Ok(name));
    }
    let (_folder, mut lists) = folder(&[]);
    for name in ["", "..", ".a", "-a", "/a", "a/../b", "a b", "é", &"a".repeat(129)] {
        assert_fails(lists.get(name), "is not an allowlist's name");
    }
    assert_fails(lists.get("absent"), "there is no allowlist `absent`");
}

#[test]
fn the_names_are_those_of_the_visible_toml_files() {
    let (folder, lists) = folder(&[("b.toml", ""), ("a.toml", ""), (".c.toml", ""), ("d.lock", "")]);
    assert_eq!(lists.names().unwrap(), ["a", "b"]);
    assert!(Lists::new(&folder.path().join("absent")).names().unwrap().is_empty());
    fs::write(folder.path().join("a copy.toml"), "").unwrap();
    assert_fails(lists.names(), "is not an allowlist's name");
}

#[test]
fn a_list_is_read_once_until_it_is_forgotten() {
    let (folder, mut lists) = folder(&[("a.toml", "")]);
    assert_eq!(lists.get("a").unwrap().lock.pins.len(), 0);
    fs::write(folder.path().join("a.lock"), format!("version = 1\n{}", release("a-1", "rule"))).unwrap();
    assert_eq!(lists.get("a").unwrap().lock.pins.len(), 0);
    lists.forget("a");
    assert_eq!(lists.get("a").unwrap().lock.pins.len(), 1);
}

#[test]
fn a_family_has_each_base_once_even_one_that_is_not_written_yet() {
    let (_folder, mut lists) =
        folder(&[("a.toml", "extends = ['b', 'c']"), ("b.toml", "extends = ['d']"), ("c.toml", "extends = ['d']")]);
    assert_fails(lists.family("a"), "b.toml:1: `extends` names \"d\", but there is no");
    lists.put(List { name: "d".into(), allowlist: allowlist("").unwrap(), lock: Lock::default() }).unwrap();
    assert_eq!(words(lists.family("a").unwrap().iter().map(|list| &list.name)), "a b d c");
}

#[test]
fn extends_cannot_go_in_a_circle_or_over_64_deep() {
    let (folder, mut lists) = folder(&[("a.toml", "extends = ['b']"), ("b.toml", "extends = ['a']"), ("0.toml", "")]);
    assert_fails(lists.family("a"), "goes in a circle (a -> b -> a)");
    for depth in 1..=65 {
        fs::write(folder.path().join(format!("{depth}.toml")), format!("extends = ['{}']", depth - 1)).unwrap();
    }
    assert_eq!(lists.family("64").unwrap().len(), 65);
    assert_fails(lists.family("65"), "leads over 64 lists deep");
}

#[test]
fn shared_approvals_count_only_if_they_are_given_taken_in_force_and_of_a_served_name() {
    let [own, served, unserved] = ["pypi:own", "pypi:a", "pypi:unserved"].map(|name| approval(name, "sha256", "x"));
    let pins = format!("version = 1\n{}", release("a-1", "rule"));
    for (giving, taking, expected) in [
        ("shared_approvals = 'give'", "", "pypi:own pypi:a"),
        ("shared_approvals = 'give'", "shared_approvals = 'ignore'", "pypi:own"),
        ("", "", "pypi:own"),
    ] {
        let shared = format!("{giving}\n{served}{unserved}{served}expires = '{NOW}'");
        let list = format!("{taking}\nextends = ['base']\npypi.a = '*'\n{own}");
        let (_folder, mut lists) =
            folder(&[("_shared.toml", &shared), ("a.toml", &list), ("a.lock", &pins), ("base.toml", "")]);
        lists.get(Lists::SHARED).unwrap();
        // An edit puts back a list that has already taken them.
        let edited = List::clone(&lists.get("a").unwrap());
        lists.put(edited).unwrap();
        let snapshot = compose(&lists.family("a").unwrap(), day(NOW)).unwrap();
        assert_eq!(words(snapshot.approvals.iter().map(|one| &one.package)), expected, "{giving}, {taking}");
    }
}

#[test]
fn only_the_shared_list_can_give_approvals() {
    let (_folder, mut lists) = folder(&[("a.toml", "shared_approvals = 'give'")]);
    assert_fails(lists.get("a"), "only _shared.toml can have");
}
