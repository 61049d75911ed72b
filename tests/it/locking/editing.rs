//! What `allow` and `remove` do to the text of an allowlist.

use super::*;

#[track_caller]
fn check(upstream: &Upstream, before: &str, command: &str, after: &str) {
    for ending in ["\n", "\r\n"].into_iter().filter(|ending| *ending == "\n" || before.contains('\n')) {
        let project = unlocked(upstream, &before.replace('\n', ending));
        project.door(&Vec::from_iter(command.split(' '))).success();
        assert_eq!(project.read(LIST), after.replace('\n', ending), "{command}");
        project.door(&["lock"]).success().says("is up to date");
    }
}

#[test]
fn allow_keeps_comments_order_and_line_endings() {
    let upstream = Upstream::with_catalogue();
    for (before, command, after) in [
        ("", "allow pypi:Hello", "[pypi]\nhello = \"*\"\n"),
        ("# Only a comment\n", "allow pypi:hello<1.1", "# Only a comment\n[pypi]\nhello = \"<1.1\"\n"),
        (
            "# Top\n[pypi]\nshout = '*' # why\n\n# Rust\n[cargo]\ncalc = '1'\n",
            "allow pypi:greeter[loud] cargo:adder@1.0.0",
            "# Top\n[pypi]\nshout = '*' # why\ngreeter = { version = \"*\", extras = [\"loud\"] }\n\n# Rust\n[cargo]\ncalc = '1'\nadder = \"=1.0.0\"\n",
        ),
        ("[pypi]\nHello = '1.0.0' # why\n", "allow pypi:hello pypi:hello==1.0.0", "[pypi]\nHello = '1.0.0' # why\n"),
        (
            "[pypi]\nhello = '==1.0.0' # why\n",
            "allow pypi:hello==1.1.0",
            "[pypi]\nhello = ['==1.0.0', \"==1.1.0\"] # why\n",
        ),
        (
            "[pypi]\ngreeter = \"<2\" # why\n",
            "allow pypi:greeter[loud]",
            "[pypi]\ngreeter = { version = \"<2\", extras = [\"loud\"] } # why\n",
        ),
        (
            "[pypi]\nhello = [\n  '==1.0.0', # old\n]\n",
            "allow pypi:hello==1.1.0",
            "[pypi]\nhello = [\n  '==1.0.0', # old\n  \"==1.1.0\",\n]\n",
        ),
        (
            "[pypi.hello]\nversion = '==1.0.0'\n",
            "allow pypi:hello==1.1.0",
            "[[pypi.hello]]\nversion = '==1.0.0'\n\n[[pypi.hello]]\nversion = \"==1.1.0\"\n",
        ),
        ("[oci]\nbase = '1.0'\n", "allow oci:docker.io/library/base:1.0", "[oci]\nbase = '1.0'\n"),
        (
            "",
            "allow cargo:adder@1 --keep 2 --no-dependencies",
            "[cargo]\nadder = { version = \"1\", keep = 2, dependencies = false }\n",
        ),
    ] {
        check(&upstream, before, command, after);
    }
}

#[test]
fn allow_writes_its_settings_into_the_list() {
    let upstream = Upstream::with_catalogue();
    for (before, command, after) in [
        (
            "[pypi]\nshout = '*'\n",
            "allow pypi:hello --python 3.12 --platform linux/aarch64,macos/arm64 --platform all --as-of 2024-05-01",
            "python = \"3.12\"\nplatforms = [\"linux/arm64\", \"darwin/arm64\", \"all\"]\nas_of = \"2024-05-01\"\n\
             [pypi]\nshout = '*'\nhello = \"*\"\n",
        ),
        ("# Ours\npython = '3.11' # why\n", "allow --python >=3.12", "# Ours\npython = \">=3.12\" # why\n"),
        (
            "as_of = 2024-05-01\nplatforms = ['all']\n",
            "allow --as-of 2024-05-01 --platform all",
            "as_of = 2024-05-01\nplatforms = ['all']\n",
        ),
    ] {
        check(&upstream, before, command, after);
    }
}

#[test]
fn settings_move_the_pins_and_a_wrong_one_changes_nothing() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "python = '3.11'\n[pypi]\nhello = '*'");
    let before = snapshot(&project);
    for (flag, value, advice) in [
        ("--python", "3", "such as 3.12"),
        ("--python", "python3.12", "such as 3.12"),
        ("--python", "2.7", "no version of Python 3"),
        ("--platform", "x86_64", "OS/ARCH"),
        ("--as-of", "01/05/2024", "2026-06-01"),
    ] {
        project.door(&["allow", flag, value]).exits(2).says(advice);
    }
    project.door(&["allow", "--as-of", "2024-05-01", "--dry-run"]).success().says("+ pypi:hello==1.0.0");
    assert_eq!(snapshot(&project), before);
    let moved = project.door(&["allow", "--as-of", "2024-05-01", "--python", "3.12"]).success();
    moved.says("`python` is \"3.12\" in place of \"3.11\"");
    assert_eq!(pins(&project), "hello 1.0.0");
}

#[test]
fn remove_takes_out_only_what_it_names() {
    let upstream = Upstream::with_catalogue();
    for (before, command, after) in [
        (
            "[pypi]\n# Tools\nHello = '*' # why\nshout = '*' # loud\n",
            "remove pypi:hello",
            "[pypi]\n# Tools\nshout = '*' # loud\n",
        ),
        ("[pypi]\nhello = ['1.0.0', '==1.1.0']\n", "remove pypi:hello==1.0.0", "[pypi]\nhello = ['==1.1.0']\n"),
        (
            "[cargo]\nadder = [\n  '=1.0.0', # old\n  '=1.1.0', # new\n]\n",
            "remove cargo:adder@1.1.0",
            "[cargo]\nadder = [\n  '=1.0.0', # old\n]\n",
        ),
        ("[oci]\nbase = '1.0'\n", "remove oci:base", "[oci]\n"),
    ] {
        check(&upstream, before, command, after);
    }
}

#[test]
fn remove_drops_dependencies_with_the_upstream_off_and_says_what_stays() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(
        &upstream,
        "[pypi]\ngreeter = '*'\nhello = '*'\nshout = '*'\n[cargo]\ncalc = '1'\nanswers = '1'",
    );
    upstream.switch_off();
    upstream.take_requests();
    project.door(&["remove", "pypi:hello"]).success().says("still served").says("via pypi:greeter==1.0.0");
    project.door(&["remove", "cargo:adder"]).exits(2).says("has no rule cargo:adder").says("via cargo:calc@1.0.0");
    project.door(&["remove", "pypi:greeter", "cargo:calc"]).success().never_says("warning");
    assert_eq!(pins(&project), "shout 1.0.0, answers 1.0.0");
    assert!(upstream.requests().is_empty());
}

#[test]
fn a_new_list_is_for_this_machines_python() {
    use std::os::unix::fs::PermissionsExt;
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    let python = project.write("bin/python3", "#!/bin/sh\necho Python 3.12.4\n");
    std::fs::set_permissions(python, PermissionsExt::from_mode(0o755)).unwrap();
    project.door(&["allow", "--list", "task", "pypi:hello"]).success();
    assert!(project.read("allowlists/task.toml").contains("python = \"==3.12.*\""));
    assert_eq!(pins_of(&project, "task"), "hello 1.1.0");
}

#[test]
fn a_list_saved_as_utf16_can_be_edited() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write(LIST, Vec::from_iter("\u{feff}# Café\r\n[pypi]\r\n".encode_utf16().flat_map(u16::to_le_bytes)));
    project.door(&["allow", "pypi:hello"]).success();
    assert_eq!(project.read(LIST), "# Café\r\n[pypi]\r\nhello = \"*\"\r\n");
}
