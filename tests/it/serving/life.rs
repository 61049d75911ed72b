//! Starting, and failing to.

use std::os::unix::fs::PermissionsExt;

use super::{LIST, Open, PAGE};
use crate::support::{Project, Upstream};

#[test]
fn a_second_door_on_the_state_or_the_port_says_so() {
    let open = Open::new();
    open.project.door(&["serve"]).exits(1).says("already running");
    let other = Project::new(&open.upstream);
    other.configure(&format!("listen = \"{}\"", open.door.address));
    other.door(&["serve"]).exits(1).says("already in use").says("`listen`");
    open.door.get(PAGE).expect(200);
}

#[test]
fn commands_say_when_no_door_is_running() {
    let project = Project::new(&Upstream::start());
    project.door(&["reload"]).exits(1).says("door serve");
    assert_eq!(project.door(&["status", "--json"]).exits(1).json()["running"], false);
    // In the wrong folder a kill switch must not seem to have worked.
    Project::empty().door(&["lockdown", "on"]).exits(2).says("--config");
}

#[test]
fn a_wrong_configuration_names_the_line_and_the_next_step_and_no_secret() {
    let project = Project::empty();
    for (text, line, advice) in [
        ("\nlisen = \"127.0.0.1:0\"", 2, "Did you mean `listen`"),
        ("listen = \"localhost\"", 1, "127.0.0.1:8417"),
        ("fill = \"ondemand\"", 1, "Did you mean `on-demand`"),
        ("fill_wait = \"5\"", 1, "like \"30s\""),
        ("anonymous = true", 1, "or false"),
        ("state = “.door”", 1, "curly quotes"),
        ("[tls]\ncert = \"a.pem\"", 1, "both `cert` and `key`"),
        ("[[network]]\ncidr = \"10/8\"\nlist = \"a\"", 2, "192.0.2.0/24"),
        (
            "[upstream.pypi.default]\nurl = \"https://index.example/\"\npassword = \"hunter2\"",
            3,
            "Did you mean `password_env`",
        ),
        ("[upstream.pypi.default]\nurl = \"https://ci:hunter2@index.example/\"", 2, "`password_env`"),
        ("[upstream.pypi.default]\nurl = \"https://index.example/\"\nusername = \"ci\"", 3, "`password_file`"),
    ] {
        project.write("door.toml", text);
        project.door(&["serve"]).exits(2).says(&format!("door.toml:{line}:")).says(advice).never_says("hunter2");
    }
}

#[test]
fn files_saved_on_windows_give_the_same_policy() {
    let open = Open::new();
    let policy = open.status()["lists"][0]["policy"].clone();
    for name in ["door.toml", "allowlists/default.toml", "allowlists/default.lock"] {
        let text = format!("\u{feff}{}", open.project.read(name).replace('\n', "\r\n"));
        open.project.write(name, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    }
    assert_eq!(open.project.door(&["reload", "--json"]).success().json()["lists"][0]["policy"], policy);
}

#[test]
fn keys_and_the_admin_socket_are_the_owners_alone_however_deep_the_state() {
    let upstream = Upstream::with_catalogue();
    let (project, state) = (Project::new(&upstream), "deep/".repeat(30) + "state");
    project.configure(&format!("state = \"{state}\"\n[tls]"));
    project.allowlist("default", LIST);
    let _door = project.serve();
    project.door(&["lock"]).success();
    project.door(&["reload"]).success();
    for name in ["admin.sock", "signing.key", "pass.key", "ca.key"] {
        assert_eq!(
            project.path(&format!("{state}/{name}")).metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{name}"
        );
    }
}
