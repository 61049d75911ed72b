use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Output, Project, Reply, Upstream};

/// Puts a shell script on the project's path.
fn install(project: &Project, name: &str, script: &str) {
    let path = project.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

/// A pip whose index is `url`, and whose `config list` prints `settings`.
fn install_pip(project: &Project, url: &str, settings: &str) {
    let help = format!("  -i, --index-url <url>  Base URL of the Python Package Index (default {url}). This should");
    install(project, "pip", &format!("case $1 in install) echo '{help}' ;; config) echo \"{settings}\" ;; esac"));
}

fn upstreams(project: &Project) -> Value {
    toml::from_str::<Value>(&project.read("door.toml")).unwrap()["upstream"].take()
}

#[test]
fn given_indexes_are_written_with_the_hosts_that_their_files_are_on() {
    let (upstream, project) = (Upstream::start(), Project::empty());
    upstream.answer(
        "/simple/*",
        Reply::ok("text/html", r#"<a href="https://wheels.example/six-1.0.tar.gz">six-1.0.tar.gz</a>"#),
    );
    upstream.answer("/index/config.json", Reply::ok("application/json", r#"{"dl":"https://crates.example:443/dl"}"#));
    let cargo = format!("sparse+{}", upstream.url("/index/"));
    project.door(&["init", "--pypi", &upstream.url("/simple"), "--cargo", &cargo]).success().says("(from --pypi)");

    let (written, host) = (upstreams(&project), upstream.address.to_string());
    assert_eq!(
        written["pypi"]["default"],
        json!({ "url": upstream.url("/simple/"), "aliases": [host, "wheels.example"] })
    );
    assert_eq!(
        written["cargo"]["default"],
        json!({ "url": upstream.url("/index/"), "aliases": [host, "crates.example"] })
    );
    assert!(written["oci"]["docker.io"]["url"].is_string());
    assert!(!project.path(".door").exists());
    project.door(&["env"]).success();
}

#[test]
fn an_index_that_is_down_is_adopted_with_a_note() {
    let (upstream, project) = (Upstream::start(), Project::empty());
    upstream.answer("/*", Reply::new(403));
    project.door(&["init", "--cargo", &upstream.url("/index/")]).success().says("add them to its `aliases`");
    assert_eq!(upstreams(&project)["cargo"]["default"]["aliases"], json!([upstream.address.to_string()]));
}

#[test]
fn missing_clients_are_left_out_with_a_note() {
    let project = Project::empty();
    project.door(&["init"]).success().says("neither pip nor uv was found").says("--cargo URL");
    assert_eq!(Vec::from_iter(upstreams(&project).as_object().unwrap().keys()), ["oci"]);
}

#[test]
fn pips_indexes_and_certificates_are_adopted() {
    let (upstream, project) = (Upstream::start_tls(), Project::empty());
    let ca = project.write("ca.pem", &upstream.authority.as_ref().unwrap().ca);
    let (main, extra) = (upstream.url("/simple"), upstream.url("/extra/"));
    let settings = format!("global.index-url='{main}'\n:env:.extra-index-url='{extra} {main}'\nglobal.cert='ca.pem'");
    install_pip(&project, &main, &settings);
    project.door(&["init"]).success().says("from pip's setting global.index-url").says("from PIP_EXTRA_INDEX_URL");

    let pypi = &upstreams(&project)["pypi"];
    assert_eq!(pypi.as_object().unwrap().len(), 2);
    assert_eq!(pypi["extra"]["url"], extra);
    assert_eq!(fs::canonicalize(pypi["default"]["ca_file"].as_str().unwrap()).unwrap(), ca.canonicalize().unwrap());
    assert!(!upstream.requests().is_empty(), "the index was asked for its hosts, over TLS");
}

#[test]
fn uvs_indexes_are_adopted_from_wherever_uv_reads_them() {
    let upstream = Upstream::start();
    let (main, torch) = (upstream.url("/simple/"), upstream.url("/torch/"));
    let tables =
        |table| format!("[[{table}]]\nname = 'torch'\nurl = '{torch}'\n[[{table}]]\nurl = '{main}'\ndefault = true");
    for (file, text) in [
        ("uv.toml", tables("index")),
        ("home/.config/uv/uv.toml", tables("index")),
        ("pyproject.toml", tables("tool.uv.index")),
    ] {
        let project = Project::empty();
        project.write(file, text);
        project.door(&["init"]).success().says(file).says("upstream = \"torch\"");
        let pypi = &upstreams(&project)["pypi"];
        assert_eq!([&pypi["default"]["url"], &pypi["torch"]["url"]], [&main, &torch], "{file}");
    }
}

#[test]
fn clients_that_disagree_leave_the_choice_to_the_operator() {
    let (upstream, mut project) = (Upstream::start(), Project::empty());
    install_pip(&project, &upstream.url("/simple"), "");
    project.set_env("UV_DEFAULT_INDEX", &format!("private={}", upstream.url("/private/")));
    project.door(&["init"]).exits(2).says("pip's default").says("from UV_DEFAULT_INDEX").says("--pypi URL");
    assert!(!project.path("door.toml").exists() && !project.path("allowlists").exists());
    project.door(&["init", "--pypi", &upstream.url("/private/")]).success();

    project.set_env("UV_DEFAULT_INDEX", &upstream.url("/simple/"));
    project.door(&["init", "--force"]).success();
}

#[test]
fn cargos_replacements_are_followed_to_their_end() {
    let (upstream, project) = (Upstream::start(), Project::empty());
    let index = upstream.url("/index/");
    project.write("home/.cargo/config.toml", format!("[registries.inner]\nindex = 'sparse+{index}'"));
    project.write(".cargo/config.toml", "source.crates-io.replace-with = 'outer'\nsource.outer.replace-with = 'inner'");
    project.door(&["init"]).success().says("from cargo's setting registries.inner");
    assert_eq!(upstreams(&project)["cargo"], json!({ "default": { "url": index, "aliases": [upstream.address] } }));

    project.write(".cargo/config.toml", "source.crates-io.replace-with = 'vendored'\nsource.vendored.directory = 'v'");
    project.door(&["init", "--force"]).success().says("`vendored`, which is not a sparse index");
    assert!(upstreams(&project)["cargo"]["default"].is_null());
}

#[test]
fn credentials_reach_neither_the_file_nor_the_output_nor_the_index() {
    let upstream = Upstream::start();
    let host = upstream.address;
    for url in [
        format!("http://s3cret:s3cret@{host}/a/"),
        format!("http://s3cret@{host}/a/"),
        format!("http://{host}/a/?k=s3cret"),
    ] {
        let project = Project::empty();
        install_pip(&project, &url, "");
        project.write(
            ".cargo/config.toml",
            format!("[registries.own]\nindex = 'sparse+http://{host}/'\ntoken = 's3cret'"),
        );
        project.write("uv.toml", "index-url = s3cret");
        for flags in [&[][..], &["--json"], &["--pypi", &url]] {
            let output = project.door(&[&["init", "--force"], flags].concat()).success();
            output.says("credentials for pypi.default were not copied").says("cargo.own").never_says("s3cret");
            assert!(!project.read("door.toml").contains("s3cret"));
        }
    }
    let project = Project::empty();
    project.door(&["init", "--pypi", "ftp://s3cret@index.example"]).exits(2).says("https://").never_says("s3cret");
    project.write(".cargo/config.toml", "registry.token = s3cret");
    project.door(&["init"]).exits(2).says("--cargo URL").never_says("s3cret");
    assert_eq!(upstream.requests().len(), 0, "an index that needs credentials is not asked");
}

#[test]
fn nothing_is_overwritten_unasked() {
    let project = Project::empty();
    project.write("door.toml", "# mine");
    project.allowlist("builders", "# mine");
    project.door(&["init"]).exits(2).says("door init --force");
    assert_eq!(project.read("door.toml"), "# mine");

    project.door(&["init", "--force"]).success();
    assert_ne!(project.read("door.toml"), "# mine");
    assert_eq!(project.files("allowlists"), [project.path("allowlists/builders.toml")]);
    assert_eq!(project.read("allowlists/builders.toml"), "# mine");
}

#[test]
fn the_first_allowlist_is_empty_and_lies_beside_the_configuration() {
    let project = Project::empty();
    install(&project, "python3", "[ \"$1\" = --version ] && echo Python 3.13.0rc1");
    let report = project.door(&["init", "--json", "--config", "etc/gate.toml"]).success().json();
    assert_eq!(report["allowlist"], "etc/allowlists/default.toml");
    let list: Value = toml::from_str(&project.read("etc/allowlists/default.toml")).unwrap();
    assert_eq!(list, json!({ "python": "==3.13.*" }));
    assert!(project.path("etc/gate.toml").exists());
}

/// What `git add -A` would stage.
fn staged(project: &Project) -> Vec<String> {
    let git = |arguments: &[&str]| {
        let mut git = std::process::Command::new("git");
        git.args(arguments).current_dir(project.root()).env("HOME", project.path("home"));
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        Output::of(git).success().stdout
    };
    git(&["init"]);
    git(&["ls-files", "--others", "--exclude-standard"]).lines().map(String::from).collect()
}

#[test]
fn git_stages_the_lists_and_no_key_or_state() {
    let (upstream, project) = (Upstream::with_catalogue(), Project::empty());
    project.write(".gitignore", "notes\r\n*.log");
    let init = ["init", "--force", "--pypi", &upstream.url("/simple/"), "--cargo", &upstream.url("/index/")];
    project.door(&init).success();
    project.door(&init).success();
    assert_eq!(project.read(".gitignore"), "notes\r\n*.log\r\n/.door/\r\n/door.toml\r\n");
    project.door(&["allow", "pypi:hello"]).success();
    project.door(&["keys", "--out", "keys"]).success();
    let lists = ["allowlists/default.lock", "allowlists/default.toml"];
    assert_eq!(staged(&project), [&[".gitignore"][..], &lists, &["keys/.gitignore", "keys/ca.pem"]].concat());
}

#[test]
fn keys_that_are_made_where_a_variable_says_stay_out_of_git() {
    let project = Project::new(&Upstream::start());
    project.write("keys/README", "");
    project.configure("[proxy]\nlisten = \"127.0.0.1:0\"");
    let mut serve = project.command(&["serve"]);
    serve.env("DOOR_PASS_KEY_FILE", "keys/pass[1].key").env("DOOR_CA_KEY_FILE", "keys/ca.key");
    crate::support::Door::start(serve).stop();
    assert!(project.path("keys/pass[1].key").exists() && project.path("keys/ca.key").exists());
    assert!(!staged(&project).iter().any(|path| path.ends_with(".key")));
}

#[test]
fn a_state_folder_from_before_is_kept_out_of_git_by_the_next_serve() {
    for state in [".door", "var/door", "."] {
        let project = Project::new(&Upstream::start());
        project.configure(&format!("state = \"{state}\""));
        project.serve().stop();
        let _ = fs::remove_file(project.path(state).join(".gitignore"));
        assert!(staged(&project).iter().any(|path| path.ends_with("signing.key")));
        project.serve().stop();
        let staged = staged(&project);
        assert!(!staged.iter().any(|path| path.ends_with(".key") || path.contains("audit/")), "{staged:?}");
        assert!(staged.contains(&"allowlists/default.toml".into()));
    }
}
