//! Several lists at once.

use super::*;
use crate::support::{Output, catalogue};

#[test]
fn bases_are_locked_first_and_each_lock_holds_its_own_pins() {
    let upstream = Upstream::with_catalogue();
    let project = unlocked(&upstream, "extends = ['base']\n[pypi]\ngreeter = '*'");
    project.allowlist("base", "deny = ['pypi:hello==1.1.0']\n[cargo]\nadder = '=1.0.0'");
    let report = project.door(&["lock", "--json"]).success().json();
    assert_eq!(texts(report["lists"].as_array().unwrap(), |list| &list["list"]), ["base", "default"]);
    assert_eq!(pins_of(&project, "base"), "adder 1.0.0");
    assert_eq!(pins(&project), "greeter 1.0.0, hello 1.0.0");

    project.allowlist("base", "deny = ['pypi:hello==1.1.0']\n[cargo]\nadder = '1'");
    project.door(&["lock", "--check"]).exits(1).says("base is stale").says("door lock --list base");
    project.door(&["lock", "--upgrade"]).success();
    assert_eq!(pins_of(&project, "base"), "adder 1.0.0", "only the list that was named is upgraded");
}

#[test]
fn lists_share_pages_and_downloads() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    (0..12)
        .for_each(|number| project.allowlist(&format!("task-{number}"), "[pypi]\ngreeter = '*'\n[cargo]\ncalc = '1'"));
    project.door(&["lock", "--all"]).success();
    assert_eq!(pins_of(&project, "task-11"), "greeter 1.0.0, hello 1.1.0, adder 1.1.0, calc 1.0.0");
    let (file, package) = (catalogue::wheel("hello", "1.1.0"), catalogue::krate("adder", "1.1.0"));
    for path in ["/simple/hello/".to_owned(), file.upstream_path(), package.upstream_path()] {
        assert_eq!(upstream.hits(&path), 1, "{path}");
    }
}

#[test]
fn one_failure_stops_all_unless_told_to_keep_going() {
    let upstream = Upstream::with_catalogue();
    let project = unlocked(&upstream, "[pypi]\nhello = '*'");
    project.allowlist("lacking", "[pypi]\nabsent = '*'");
    let before = snapshot(&project);
    project.door(&["lock", "--all"]).exits(1).says("lacking.toml:2");
    assert_eq!(snapshot(&project), before);
    project.door(&["lock", "--all", "--keep-going"]).exits(1).says("Not locked: lacking");
    assert_eq!(pins(&project), "hello 1.1.0");
    project.allowlist("broken", "nonsense");
    let report = project.door(&["lock", "--all", "--keep-going", "--json"]).exits(2).json();
    assert_eq!(texts(report["failures"].as_array().unwrap(), |failure| &failure["list"]), ["broken", "lacking"]);
}

#[test]
fn concurrent_edits_lose_nothing() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let upstream = with_files(&names.map(|name| wheel(name, "1", &[])));
    let project = Project::new(&upstream);
    std::thread::scope(|scope| {
        for name in names {
            let command = project.command(&["allow", &format!("pypi:{name}")]);
            scope.spawn(|| Output::of(command).success());
        }
    });
    assert_eq!(pins(&project), "a 1, b 1, c 1, d 1, e 1, f 1");
    project.door(&["lock", "--check"]).success();
}

#[test]
fn an_edit_in_an_editor_is_not_overwritten() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    let path = project.path(LIST);
    upstream.on("/simple/hello/", move |exchange| {
        std::fs::write(&path, "# Typed meanwhile\n")?;
        exchange.send_usual()
    });
    project.door(&["allow", "pypi:hello"]).exits(1).says("was changed while this command ran");
    assert_eq!(project.read(LIST), "# Typed meanwhile\n");
    assert!(!project.path(LOCK).exists());
}
