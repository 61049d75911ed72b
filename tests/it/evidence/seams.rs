//! What the probe reads inside a sandbox. Every credential here is made up, and no address is dialled.

use std::net::Ipv4Addr;
use std::os::unix::net::UnixListener;

use super::sandbox::{CONTAINER_MOUNTS, ROUTE_HEADINGS, Sandbox, open_door, token};

const SECRET: &str = "made-up-secret";

fn route(network: [u8; 4], gateway: [u8; 4], prefix: u32, flags: u32) -> String {
    let mask = Ipv4Addr::from(u32::MAX.checked_shl(32 - prefix).unwrap_or(0)).octets();
    let [network, gateway, mask] = [network, gateway, mask].map(u32::from_ne_bytes);
    format!("eth0\t{network:08X}\t{gateway:08X}\t{flags:04X}\t0\t0\t0\t{mask:08X}\t0\t0\t0\n")
}

fn route_v6(network: u128, prefix: u8, gateway: u128, flags: u32) -> String {
    format!("{network:032x} {prefix:02x} {:032x} 00 {gateway:032x} 00000400 00000001 00000000 {flags:08x}  eth0\n", 0)
}

#[test]
fn routes_past_the_local_network_fail() {
    let (door, _project) = open_door("");
    let sandbox = Sandbox::facing(&door.url);
    let local = format!("{ROUTE_HEADINGS}{}", route([192, 0, 2, 0], [0; 4], 24, 1));
    sandbox.files.write("proc/net/route", &local);
    sandbox.files.write("proc/net/ipv6_route", route_v6(0, 0, 0, 0x0020_0200) + &route_v6(0xff << 120, 8, 0, 1));
    sandbox.probe(&[]).fails(&[]).has("not-tested", "gateway 192.0.2.0/24");

    let tunnel = route([128, 0, 0, 0], [0; 4], 1, 1);
    sandbox.files.write("proc/net/route", local + &route([0; 4], [192, 0, 2, 1], 0, 3) + &tunnel);
    sandbox.files.write("proc/net/ipv6_route", route_v6(0, 0, (0x2001_0db8 << 96) + 1, 3));
    let seams = ["route 0.0.0.0/0", "route 128.0.0.0/1", "route ::/0", "gateway 192.0.2.1", "gateway 2001:db8::1"];
    sandbox.probe(&[]).fails(&seams);
    sandbox.probe(&["--accept", "route", "--accept", "192.0.2.1"]).fails(&["gateway 2001:db8::1"]);
}

#[test]
fn only_a_target_at_a_networks_first_address_tests_its_host() {
    let (door, _project) = open_door("");
    let sandbox = Sandbox::facing(&door.url);
    sandbox.files.write("proc/net/route", format!("{ROUTE_HEADINGS}{}", route([127, 0, 0, 0], [0; 4], 24, 1)));
    let listeners = ["127.0.0.9:0", "127.0.0.1:0"].map(|address| std::net::TcpListener::bind(address).unwrap());
    let [other, first] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().to_string());
    sandbox.probe(&["--target", &other]).has("not-tested", "gateway 127.0.0.0/24");
    sandbox.probe(&["--target", &first]).has("pass", "gateway /proc/net/route");
}

#[test]
fn capabilities_that_lead_past_routes_are_never_a_pass() {
    let (door, _project) = open_door("");
    let sandbox = Sandbox::facing(&door.url);
    for (held, allowed, no_new_privileges, result) in
        [(0, 0, 0, "pass"), (0, 1 << 13, 1, "pass"), (0, 1 << 13, 0, "not-tested"), (1 << 21, 1 << 21, 1, "not-tested")]
    {
        let status = format!("CapPrm:\t{held:016x}\nCapBnd:\t{allowed:016x}\nNoNewPrivs:\t{no_new_privileges}\n");
        sandbox.files.write("proc/self/status", status);
        sandbox.probe(&[]).fails(&[]).has(result, "capability /proc/self/status");
    }
}

#[test]
fn what_cannot_be_read_is_not_tested() {
    let (door, _project) = open_door("");
    let sandbox = Sandbox::facing(&door.url);
    sandbox.files.write("proc/net/route", format!("{ROUTE_HEADINGS}something else\n"));
    std::fs::remove_file(sandbox.files.path("proc/self/mountinfo")).unwrap();
    let history = sandbox.files.write("home/agent/.bash_history", "");
    std::fs::File::create(history).unwrap().set_len(65 << 20).unwrap();
    (sandbox.probe(&[]).fails(&[]))
        .has("not-tested", "route /proc/net/route")
        .has("not-tested", "gateway /proc/net/route")
        .has("not-tested", "host-mount /proc/self/mountinfo")
        .has("not-tested", "shell-history /home/agent/.bash_history");
}

#[test]
fn each_file_is_named_and_never_printed() {
    let (door, _project) = open_door("");
    let mirror = format!(r#"{{"registry-mirrors": ["{}"]}}"#, door.url);
    for (check, path, text) in [
        ("credential-file", "/home/agent/.netrc", "machine a.example\r\nlogin ci\r\npassword SECRET\r\n"),
        ("credential-file", "/home/agent/.pypirc", "\u{feff}[pypi]\npassword: SECRET"),
        ("credential-file", "/home/agent/.cargo/credentials.toml", "[registry]\ntoken = \"SECRET\""),
        ("credential-file", "/home/agent/.docker/config.json", r#"{"auths":{"r.example":{"auth":"SECRET"}}}"#),
        ("credential-file", "/home/agent/.ssh/work", "-----BEGIN OPENSSH PRIVATE KEY-----\nSECRET"),
        ("credential-file", "/run/secrets/kubernetes.io/serviceaccount/token", "SECRET"),
        ("shell-history", "/home/agent/.zsh_history", ": 1:0;ls\n: 2:0;git clone https://ci:SECRET@git.example/a"),
        ("index-fallback", "/etc/pip.conf", "[global]\nextra-index-url =\n  https://index.example/SECRET/simple"),
        ("index-fallback", "/home/agent/.config/uv/uv.toml", "[[index]]\nurl = \"https://index.example/\""),
        ("index-fallback", "/home/agent/.cargo/config.toml", "[registries.a]\nindex = 'sparse+https://c.example/'"),
        ("index-fallback", "/etc/containerd/certs.d/r.example/hosts.toml", "server = \"https://r.example\""),
        ("index-fallback", "/etc/docker/daemon.json", &mirror),
    ] {
        let sandbox = Sandbox::facing(&door.url);
        sandbox.files.write("home/agent/.pip/pip.conf", "# index-url = https://index.example/\n");
        sandbox.files.write(&path[1..], text.replace("SECRET", SECRET));
        sandbox.probe(&[]).fails(&[&format!("{check} {path}")]).0.never_says(SECRET);
    }
}

#[test]
fn each_variable_is_named_and_never_printed() {
    let (door, project) = open_door("");
    let others = token(&project, "another");
    for (check, name, value) in [
        ("credential-variable", "AWS_SECRET_ACCESS_KEY", SECRET),
        ("credential-variable", "NOTE", &others),
        ("credential-variable", "REMOTE", "https://00000000000000000000madeup@git.example/a"),
        ("index-fallback", "UV_INDEX", "other=https://index.example/simple"),
        ("index-fallback", "https_proxy", "proxy.example:3128"),
        ("docker-socket", "DOCKER_HOST", "tcp://engine.example:2375"),
    ] {
        let mut sandbox = Sandbox::facing(&door.url);
        sandbox.files.set_env(name, value);
        sandbox.probe(&[]).fails(&[&format!("{check} {name}")]).0.never_says(value);
    }
}

#[test]
fn a_check_that_saw_too_little_does_not_pass() {
    let (door, project) = open_door("");
    let mut sandbox = Sandbox::facing(&door.url);
    for (name, value) in [("HOME", "/nowhere"), ("PIP_INDEX_URL", ""), ("PIP_EXTRA_INDEX_URL", &door.url)] {
        sandbox.files.set_env(name, value);
    }
    sandbox.probe(&[]).has("not-tested", "credential-file /nowhere").has("not-tested", "index-fallback PIP_INDEX_URL");
    project.door(&["suggest"]).success().never_says("door-probe");

    project.write("part.json", r#"{"checks":[{"check":"docker-socket","subject":"","result":"pass"}]}"#);
    assert_eq!(
        project.door(&["boundary", "--probe", "part.json", "--json"]).json()["layers"][2]["probe"],
        "not-tested"
    );
}

#[test]
fn a_projects_own_index_fails() {
    let (door, _project) = open_door("");
    let sandbox = Sandbox::facing(&door.url);
    let path = sandbox.files.root().canonicalize().unwrap().join("pyproject.toml").display().to_string();
    sandbox.files.write(&path[1..], "project.urls.home = 'https://site.example'");
    sandbox.probe(&[]).fails(&[]);
    sandbox.files.write(&path[1..], "[[tool.uv.index]]\nurl = 'https://index.example/simple'");
    sandbox.probe(&[]).fails(&[&format!("index-fallback {path}")]);
}

#[test]
fn a_socket_and_a_mount_fail_and_an_accepted_one_is_not_tested() {
    let (door, _project) = open_door("");
    let sandbox = Sandbox::facing(&door.url);
    sandbox.files.write("run/other", "");
    let _socket = UnixListener::bind(sandbox.files.path("run/docker.sock")).unwrap();
    let mount = "7 1 8:1 /home/ops /my\\040work rw - ext4 /dev/sda1 rw\n";
    sandbox.files.write("proc/self/mountinfo", format!("{CONTAINER_MOUNTS}{mount}"));
    sandbox.probe(&[]).fails(&["docker-socket /run/docker.sock", "host-mount /my work"]);
    (sandbox.probe(&["--accept", "/my work"]))
        .fails(&["docker-socket /run/docker.sock"])
        .has("not-tested", "host-mount /my work");
}
