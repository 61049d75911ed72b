//! A wrong key, rule, version or lock names the file, the line and the next step, and exits 2.

mod floods;

use super::*;

#[test]
fn a_wrong_allowlist_names_its_line_and_the_next_step() {
    let upstream = Upstream::with_catalogue();
    for (text, line, advice) in [
        ("\nplatform = ['linux/amd64']", 2, "Did you mean `platforms`?"),
        ("\nplatforms = ['linux/amd65']", 2, "like \"linux/amd64\""),
        ("\npython = 3.11", 2, "string"),
        ("\npython = '==2.7.*'\n[pypi]\nhello = '*'", 2, "admits no version of Python 3"),
        ("\nsdists = 'nedded'", 2, "Did you mean `needed`?"),
        ("\nmin_age = '7'", 2, "Write it like"),
        ("\nas_of = '01/06/2026'", 2, "Write it like 2026-06-01"),
        ("deny = [\n'hello']", 2, "Start it with pypi:"),
        ("\nextends = ['absent']", 2, "Give a list's name"),
        ("\nextends = ['default']", 2, "Remove one step"),
        ("\nlockfiles = ['absent.txt']", 2, "relative to the allowlist"),
        ("\nprojects = ['absent']", 2, "relative to the allowlist"),
        ("\nfiles = ['data.csv']", 2, "starts with https://"),
        ("\nversion = 2", 2, "Upgrade door"),
        ("[pypi]\nhello = '=>1'", 2, "Write it like \"==2.32.3\""),
        ("[pypi]\nhello = 1.0", 2, "Put the value in quotes"),
        ("[pypi]\n'a b' = '*'", 2, "not a PyPI name"),
        ("[pypi]\nhello = { verison = '*' }", 2, "Did you mean `version`?"),
        ("[pypi]\nhello = { keep = 0 }", 2, "`keep` takes a number"),
        ("[pypi]\nhello = { extras = ['a b'] }", 2, "not an extra's name"),
        ("[pypi]\nhello = { requires = ['a b'] }", 2, "Write it like"),
        ("[pypi]\nhello = { upstream = 'other' }", 2, "add [upstream.pypi.other]"),
        ("[pypi]\nhello = '*'\nHello = { upstream = 'other' }", 3, "make them agree"),
        ("[pypi]\nhello = '*'\nhello = '*'", 3, "Correct the TOML"),
        ("[cargo]\nadder = '==1.0'", 2, "Write it like \"1\""),
        ("[cargo]\nadder = { upstream = 'other' }", 2, "add [upstream.cargo.other]"),
        ("[oci]\nbase = '1.0@sha256:abc'", 2, "64 hex digits"),
        ("[oci]\n'registry.example/app' = '1'", 2, "add [upstream.oci.\"registry.example\"]"),
        ("\n[[approve]]\npackage = 'pypi:a'\nreason = 'r'\nby = 'b'", 2, "`door approve` writes it"),
    ] {
        let project = unlocked(&upstream, text);
        project.door(&["lock"]).exits(2).says(&format!("default.toml:{line}: ")).says(advice);
        assert!(!project.path(LOCK).exists());
    }
}

#[test]
fn a_wrong_lock_names_its_line_and_is_left_alone() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\nhello = '*'");
    let lock = project.read(LOCK);
    for (right, wrong, advice) in [
        ("version = 1\n", "version = 7\n", "Upgrade door"),
        ("size = ", "sise = ", "delete it and run `door lock`"),
        ("[[pypi]]", "<<<<<<< HEAD", "Resolve this merge conflict"),
        ("\"hello-1.1.0-", "\"../hello-1.1.0-", "is not a file of hello"),
    ] {
        let line = lock[..lock.find(right).unwrap()].matches('\n').count() + 1;
        project.write(LOCK, lock.replacen(right, wrong, 1));
        let before = snapshot(&project);
        for command in [&["lock"][..], &["lock", "--check"], &["allow", "pypi:shout"]] {
            project.door(command).exits(2).says(&format!("default.lock:{line}: ")).says(advice);
        }
        assert_eq!(snapshot(&project), before);
    }
}

#[test]
fn a_wrong_command_says_how_to_write_it() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    for (command, advice) in [
        (&["allow"][..], "PACKAGE"),
        (&["allow", "hello"], "Start it with pypi:"),
        (&["allow", "pypi:hello@1"], "Write it like"),
        (&["allow", "pypi:hello; os_name == 'nt'"], "no URL or marker"),
        (&["allow", "cargo:adder@one"], "not a semver requirement"),
        (&["allow", "oci:base:1.0", "--keep", "2"], "--keep is for packages of pypi, cargo or npm"),
        (&["allow", "--from", "absent.txt"], "is not a file"),
        (&["allow", "--list", "../up", "pypi:hello"], "not an allowlist's name"),
        (&["remove", "pypi:hello"], "Check the name"),
        (&["lock", "--list", "absent"], "door allow --list absent"),
    ] {
        project.door(command).exits(2).says(advice);
    }
    assert_eq!(project.read(LIST), "");
}

#[test]
fn a_huge_allowlist_and_an_endless_chain_of_bases_are_refused() {
    let project = Project::new(&Upstream::start());
    let rules = |count| (0..count).map(|number| format!("project-{number} = \"==1.0.0\"\n")).collect::<String>();
    project.allowlist("default", &format!("[pypi]\n{}", rules(400_000)));
    for command in [&["lock", "--check"][..], &["explain", "pypi:six"], &["serve"]] {
        project.door(command).exits(2).says("default.toml is over the limit of 8 MiB");
    }

    project.allowlist("default", "");
    (0..5000).for_each(|depth| project.allowlist(&format!("l{depth}"), &format!("extends = [\"l{}\"]", depth + 1)));
    project.allowlist("l5000", "");
    for command in [&["lock", "--list", "l0"][..], &["serve"]] {
        project.door(command).exits(2).says("l64.toml:1: `extends` leads over 64 lists deep from `l0`");
    }
    project.door(&["lock", "--list", "l4936"]).success();
}
