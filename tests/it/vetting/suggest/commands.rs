//! Suggested commands run as printed, and end the refusal.

use std::process::Command;

use super::*;
use crate::support::{Output, Release};

/// Runs the first `door` command between backticks in a shell.
fn run_suggested(project: &Project, message: &str) -> Output {
    let command = message.split('`').find(|part| part.starts_with("door ")).unwrap_or_else(|| panic!("{message}"));
    run(project, command)
}

fn run(project: &Project, command: &str) -> Output {
    let (door, mut shell) = (project.command(&[]), Command::new("/bin/sh"));
    shell.args(["-c", &format!("door() {{ \"$0\" \"$@\"; }}; {command}")]).arg(door.get_program());
    shell.env_clear().envs(door.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("USER", "reviewer").current_dir(project.root());
    Output::of(shell)
}

#[test]
fn each_refusals_command_ends_it_for_a_list_that_is_not_the_default() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "");
    project.door(&["allow", "--list", "task", "pypi:hello==1.1.0", "pypi:hooked", "cargo:adder@1.1.0"]).success();
    let unlocked = project.read("allowlists/task.toml").replace("\n[pypi]", "\n[pypi]\nshout = '*'");
    project.write("allowlists/task.toml", unlocked);
    let (door, untouched) = (project.serve(), project.read(LIST));
    run_suggested(&project, &door.client().token("wrong").get("/pypi/simple/").expect(401).reason).success();
    let client = door.client().token(&token(&project, &["eval", "--list", "task"]));
    for path in [
        "/pypi/simple/shout/",
        "/pypi/simple/greeter/",
        &catalogue::wheel("hello", "1.0.0").door_path(),
        &catalogue::wheel("hooked", "1.0.0").door_path(),
        "/cargo/crates/adder/1.0.0/download",
        "/cargo/index/ca/lc/calc",
        "/v2/library/base/manifests/1.0",
    ] {
        let refusal = client.get(path).reason;
        let outcome = run_suggested(&project, &refusal);
        // With no terminal to ask at, `approve` names the command that asks nothing.
        if refusal.contains("door approve") { run_suggested(&project, &outcome.text()) } else { outcome }.success();
        project.door(&["reload"]).success();
        assert_eq!(client.get(path).status, 200, "{refusal}");
    }
    assert_eq!(project.read(LIST), untouched);
}

#[test]
fn the_commands_of_warnings_and_reports_keep_the_list_and_the_configuration() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write("my door/door.toml", project.read("door.toml"));
    std::fs::remove_file(project.path("door.toml")).unwrap();
    let door = |words: &[&str]| project.door(&[words, &["--list", "task", "--config", "my door/door.toml"]].concat());
    let fading = Release::new("fading", "1.0").wheel();
    upstream.add_distribution(&fading);
    door(&["allow", "pypi:fading"]).success();
    upstream.add_distribution(&fading.yanked());
    upstream.add_distribution(&Release::new("fading", "2.0").wheel());

    let said = door(&["allow", "pypi:hello"]).success().text();
    run_suggested(&project, said.lines().find(|line| line.contains("yanked")).unwrap()).success().says("fading==2.0");
    let explained = door(&["explain", "pypi:shout", "--json"]).success().json();
    run(&project, explained["commands"][0].as_str().unwrap()).success().says("task is locked");
    assert!(!project.path("door.toml").exists());
}

#[test]
fn a_long_name_is_never_suggested_cut_short() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "");
    let (door, location) = (project.serve(), format!("data.example/{}.csv", "a".repeat(300)));
    let refusal = door.get(&format!("/files/{location}")).expect(403).reason;
    assert!(!refusal.contains("door allow"), "{refusal}");
    run_suggested(&project, &refusal).success().says(&format!("door allow file:https://{location}\n"));
}
