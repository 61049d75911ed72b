//! What sandboxes get, and what holds them.

mod aborted;
mod alerts;
mod automatic_lockdown;
mod confinement;
mod event_loops;
mod fill;
mod formats;
mod goldens;
mod http2;
mod integrity;
mod kill_switch;
mod life;
mod limits;
mod lists;
mod lost_alerts;
mod lost_switches;
mod many_passes;
mod one_pass;
mod pages;
mod passes;
mod proxy;
mod record_fields;
mod records;
mod relay;
mod repositories;
mod tls;
mod whose_request;

use serde_json::Value;

use crate::support::{Client, Connection, Door, Project, Response, Upstream, catalogue};

const LIST: &str = r#"
tripwires = ["pypi:eval-*"]
[pypi]
hello = ["==1.0.0", "==1.1.0"]
hooked = "*"
sourceonly = "*"
[cargo]
adder = ["=1.0.0", "=1.1.0"]
scripted = "1"
[oci]
"docker.io/library/base" = "1.0"
"docker.io/library/onbuild" = "1.0"
"#;
const PAGE: &str = "/pypi/simple/hello/";
const JSON: &str = "application/vnd.pypi.simple.v1+json";
/// More than the kernel buffers between two loopback sockets.
const LARGE: usize = 48 << 20;

/// A door on the catalogue, with what it stands on.
struct Open {
    door: Door,
    project: Project,
    upstream: Upstream,
}

impl Open {
    fn new() -> Self {
        Self::with("")
    }

    fn with(settings: &str) -> Self {
        let upstream = Upstream::with_catalogue();
        let project = Project::locked(&upstream, LIST);
        project.configure(settings);
        Self { door: project.serve(), project, upstream }
    }

    /// Also serves a large plain file, whose path and bytes come back.
    fn with_large_file(settings: &str) -> (Self, String, Vec<u8>) {
        let (upstream, bytes) = (Upstream::with_catalogue(), (0..=250).collect::<Vec<u8>>().repeat(LARGE / 251));
        let url = upstream.add_file("/large.bin", bytes.clone());
        let project = Project::locked(&upstream, &format!("files = [\"{url}\"]\n{LIST}"));
        project.configure(settings);
        (Self { door: project.serve(), project, upstream }, url.replace("http://", "/files/"), bytes)
    }

    fn restart(self, end: impl FnOnce(Door, &Project)) -> Self {
        end(self.door, &self.project);
        Self { door: self.project.serve(), ..self }
    }

    /// `arguments` start with the sandbox's name.
    fn token(&self, arguments: &[&str]) -> String {
        let minted = self.project.door(&[&["sandbox", "create", "--json"], arguments].concat()).success().json();
        minted["token"].as_str().unwrap().to_owned()
    }

    fn sandbox(&self, arguments: &[&str]) -> Client {
        self.door.client().token(&self.token(arguments))
    }

    fn status(&self) -> Value {
        self.project.door(&["status", "--json"]).success().json()
    }

    fn last_request(&self) -> Value {
        self.project.requests().pop().unwrap()
    }

    fn reload_with(&self, allowlist: &str) {
        self.project.allowlist("default", allowlist);
        self.project.door(&["reload"]).success();
    }
}

fn wheel_path() -> String {
    catalogue::wheel("hello", "1.0.0").door_path()
}

fn get_request(path: &str, token: Option<&str>) -> String {
    let authorization = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    format!("GET {path} HTTP/1.1\r\nHost: door.example\r\n{authorization}\r\n")
}

/// A download whose head has arrived and whose body is not being read.
fn start_download(client: &Client, path: &str, token: Option<&str>) -> (Connection, Response) {
    let mut connection = client.connect().unwrap();
    connection.send(get_request(path, token)).unwrap();
    let head = connection.response_head().unwrap().expect(200);
    (connection, head)
}

/// Changes one byte of a stored file in place, keeping its size and its time of modification.
fn tamper(project: &Project, sha256: &str, offset: u64) {
    use std::os::unix::fs::{FileExt, PermissionsExt};
    let path = project.stored(sha256).unwrap();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o644)).unwrap();
    let file = std::fs::File::options().read(true).write(true).open(path).unwrap();
    let (modified, mut byte) = (file.metadata().unwrap().modified().unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[!byte[0]], offset).unwrap();
    file.set_modified(modified).unwrap();
}
