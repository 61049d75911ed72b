use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Authority, Output, Project, Upstream, basic};

const TOKEN: &str = "-t0ken_of-a-pass";

fn project(config: &str) -> Project {
    let project = Project::empty();
    project.configure("[upstream.oci.\"docker.io\"]\nurl = 'https://registry.example'");
    project.configure(config);
    project
}

/// The environment of a shell that had `before` and then evaluated what `door env` printed.
fn evaluated(project: &Project, flags: &[&str], before: &[(&str, &str)]) -> BTreeMap<String, String> {
    let script = project.door(&[&["env"], flags].concat()).success().stdout;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", "eval \"$0\"; /usr/bin/env", &script]).current_dir(project.root());
    shell.env_clear().envs(before.iter().copied());
    let variables = Output::of(shell).success().stdout;
    variables.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

fn toml_at(project: &Project, path: &str) -> Value {
    toml::from_str(&project.read(path)).unwrap()
}

#[test]
fn no_other_index_survives_the_variables() {
    let others =
        ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "UV_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS"];
    let variables = evaluated(&project(""), &[], &others.map(|name| (name, "https://other.example/")));
    assert_eq!(variables["PIP_INDEX_URL"], "http://127.0.0.1:8417/pypi/simple/");
    assert_eq!(variables["UV_DEFAULT_INDEX"], variables["PIP_INDEX_URL"]);
    assert!(!variables.values().any(|value| value.contains("other.example")), "{variables:?}");
    assert!(!variables.contains_key("PIP_TRUSTED_HOST") && !variables.contains_key("PIP_TIMEOUT"));
}

#[test]
fn the_address_comes_from_the_flag_or_the_configuration() {
    for (config, flags, index, trusted) in [
        ("listen = '[::1]:1'", &[][..], "http://[::1]:1/pypi/simple/", None),
        ("url = 'https://door.example/door/'", &[], "https://door.example/door/pypi/simple/", None),
        (
            "url = 'https://door.example'",
            &["--url", "http://192.0.2.1:2"],
            "http://192.0.2.1:2/pypi/simple/",
            Some("192.0.2.1:2"),
        ),
    ] {
        let variables = evaluated(&project(config), flags, &[]);
        assert_eq!(variables["PIP_INDEX_URL"], index);
        assert_eq!(variables.get("PIP_TRUSTED_HOST").map(String::as_str), trusted);
    }
    project("listen = '0.0.0.0:1'").door(&["env"]).success().says("works on this machine alone");
}

#[test]
fn a_running_door_is_asked_for_its_ports() {
    let project = project("listen = '127.0.0.1:0'\nproxy.listen = '127.0.0.1:0'");
    project.allowlist("default", "");
    project.door(&["env"]).exits(2).says("Start `door serve` first");
    let door = project.serve();
    assert_eq!(evaluated(&project, &[], &[])["DOOR_URL"], door.url);
    assert_eq!(evaluated(&project, &["--proxy"], &[])["HTTPS_PROXY"], format!("http://{}", door.proxy.unwrap()));
}

#[test]
fn clients_wait_longer_for_a_door_that_fills_on_demand() {
    let variables = evaluated(&project("fill = 'on-demand'"), &[], &[]);
    assert_eq!(
        [&variables["PIP_TIMEOUT"], &variables["UV_HTTP_TIMEOUT"], &variables["CARGO_HTTP_TIMEOUT"]],
        ["600"; 3]
    );
}

#[test]
fn no_file_names_the_door_as_a_mirror_but_the_one_that_says_so() {
    let project = project("");
    project.door(&["env", "--out", "out"]).success().says("Docker falls back to Docker Hub");
    let cargo = toml_at(&project, "out/cargo/config.toml");
    assert_eq!(cargo["source"]["crates-io"]["replace-with"], "door");
    assert_eq!(cargo["registries"]["door"], json!({ "index": "sparse+http://127.0.0.1:8417/cargo/index/" }));
    for registry in ["docker.io", "_default"] {
        let hosts = toml_at(&project, &format!("out/containerd/certs.d/{registry}/hosts.toml"));
        assert_eq!(hosts["server"], "http://127.0.0.1:8417");
    }
    let podman = toml_at(&project, "out/containers/registries.conf");
    assert_eq!(
        podman["registry"][0],
        json!({ "prefix": "docker.io", "location": "127.0.0.1:8417/docker.io", "insecure": true })
    );
    let mut mirrors = project.files("out");
    mirrors.retain(|path| fs::read_to_string(path).unwrap().contains("mirror"));
    assert_eq!(mirrors, [project.path("out/docker/daemon-mirror.json")]);
}

#[test]
fn files_with_a_token_are_private_and_the_next_run_leaves_none_of_it() {
    let mut project = project("");
    let encoded = basic("door", TOKEN).replace("Basic ", "");
    let holders = |project: &Project| {
        let mut files = project.files("out");
        files.retain(|path| [TOKEN, &encoded].iter().any(|secret| fs::read_to_string(path).unwrap().contains(secret)));
        files
    };
    project.door(&["env", "--out", "out"]).success();
    let output = project.door(&["env", "--out", "out", "--token", TOKEN]).success();
    assert!(!output.stderr.contains(TOKEN));
    for name in [
        "env.sh",
        "pip.conf",
        "uv/uv.toml",
        "cargo/config.toml",
        "docker/config.json",
        "containerd/certs.d/docker.io/hosts.toml",
    ] {
        assert!(holders(&project).contains(&project.path("out").join(name)), "{name}");
    }
    assert!(holders(&project).iter().all(|path| path.metadata().unwrap().permissions().mode() & 0o777 == 0o600));

    project.configure("[upstream.oci.\"gone.example\"]\nurl = 'https://gone.example'");
    project.door(&["env", "--out", "out", "--token", TOKEN]).success();
    project.write("door.toml", "");
    project.door(&["env", "--out", "out"]).success();
    assert_eq!(holders(&project), [""; 0].map(std::path::PathBuf::from));

    project.set_env("DOOR_TOKEN", &format!("{TOKEN}\r\n"));
    assert_eq!(
        evaluated(&project, &[], &[])["PIP_INDEX_URL"],
        format!("http://door:{TOKEN}@127.0.0.1:8417/pypi/simple/")
    );
    project.door(&["env", "--help"]).success().never_says(TOKEN);
}

#[test]
fn proxy_mode_sets_a_proxy_and_a_certificate_and_no_index() {
    project("").door(&["env", "--proxy"]).exits(2).says("Add a line `[proxy]`");
    project("").door(&["env", "--proxy", "--url", "http://door.example:1"]).exits(2).says("--ca");
    let project = project("url = 'https://door.example'\n[proxy]\nlisten = '0.0.0.0:3128'");
    let flags = ["--proxy", "--token", TOKEN, "--out", "out", "--mounted-at", "/door"];
    let variables = evaluated(&project, &flags, &[("NO_PROXY", "*")]);
    assert_eq!(variables["HTTPS_PROXY"], format!("http://door:{TOKEN}@door.example:3128"));
    assert_eq!(variables["SSL_CERT_FILE"], "/door/ca.pem");
    assert!(!variables.keys().any(|name| name.contains("INDEX") || name == "NO_PROXY"));
    assert_eq!(project.read("out/ca.pem"), project.read(".door/ca.pem"));
    assert_eq!(
        evaluated(&project, &["--proxy", "--url", "http://a.example:80"], &[])["http_proxy"],
        "http://a.example:80"
    );
}

#[test]
fn the_doors_own_authority_is_trusted_only_where_it_signs() {
    let (own, given) = (project("[tls]"), project("[tls]\ncert = 'cert.pem'\nkey = 'key.pem'"));
    let authority = Authority::generate();
    own.write(".door/ca.pem", &authority.ca);
    assert!(evaluated(&own, &["--out", "out"], &[])["PIP_CERT"].ends_with("/out/ca.pem"));
    assert_eq!(own.read("out/docker/certs.d/127.0.0.1:8417/ca.crt"), authority.ca);
    assert_eq!(toml_at(&own, "out/containers/registries.conf")["registry"][0]["insecure"], false);

    assert!(!evaluated(&given, &[], &[]).contains_key("PIP_CERT"));
    given.write("both.pem", authority.cert + &authority.key);
    given.door(&["env", "--ca", "both.pem", "--out", "out"]).exits(2).says("no key");
    assert!(!given.path("out").exists());
}

#[test]
fn a_folders_name_stays_text_in_the_shell() {
    let (project, name) = (project(""), "it's $(: >ran) `: >ran` \"é\" \\");
    assert!(evaluated(&project, &["--out", name], &[])["CARGO_HOME"].ends_with(&format!("/{name}/cargo")));
    assert!(!project.path("ran").exists());
    project.door(&["env", "--out", "two\nlines"]).exits(2).says("plainer path");
}

#[test]
fn bad_input_prints_nothing_to_evaluate_and_repeats_no_secret() {
    for flags in
        [["--token", ""], ["--token", "s3cret'; id"], ["--url", "http://a:s3cret@door.example"], ["--url", "door:8417"]]
    {
        let output = project("").door(&["env", flags[0], flags[1]]).exits(2).says(flags[0]).never_says("s3cret");
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn settings_from_elsewhere_are_not_overwritten_unasked() {
    let project = project("");
    project.write("etc/docker/daemon.json", "{}");
    project.door(&["env", "--out", "etc"]).exits(2).says("daemon.json").says("--force");
    assert_eq!(project.files("etc").len(), 1);
    let report = project.door(&["env", "--out", "etc", "--force", "--json"]).success().json();
    assert_eq!(report["files"].as_array().unwrap().len(), project.files("etc").len());
    assert_eq!(report["variables"]["DOOR_REGISTRY"], "127.0.0.1:8417");
}

#[test]
fn files_that_hold_a_token_are_kept_out_of_git() {
    let project = Project::new(&Upstream::start());
    project.door(&["env", "--url", "http://door.example", "--token", "door1_made-up", "--out", "clients"]).success();
    let ignored = project.read("clients/.gitignore");
    assert!(["/env.sh", "/pip.conf", "/cargo/config.toml"].iter().all(|name| ignored.lines().any(|it| it == *name)));
}
