//! A made-up sandbox. The probe reads its files with `--root`, and so nothing of this machine's.

use serde_json::Value;

use crate::support::{Door, Output, Project, Upstream};

pub const ROUTE_HEADINGS: &str =
    "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n";
pub const CONTAINER_MOUNTS: &str = "\
1 0 0:40 / / rw,relatime - overlay overlay rw
2 1 0:41 / /proc rw - proc proc rw
3 1 0:42 / /dev rw - tmpfs tmpfs rw
4 2 0:42 /null /proc/kcore rw - tmpfs tmpfs rw
5 1 0:43 / /tmp rw - tmpfs tmpfs rw
6 1 8:1 /containers/1/hosts /etc/hosts rw shared:1 - ext4 /dev/sda1 rw
";

pub struct Sandbox {
    pub files: Project,
    pub url: String,
}

/// What a probe printed.
pub struct Probed(pub Output);

/// A door that serves `hello`, and its folder.
pub fn open_door(settings: &str) -> (Door, Project) {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[pypi]\nhello = \"==1.0.0\"");
    project.configure(settings);
    (project.serve(), project)
}

pub fn token(project: &Project, name: &str) -> String {
    project.door(&["sandbox", "create", name]).success().stdout.trim().into()
}

impl Sandbox {
    /// With no network and no seam.
    pub fn facing(url: &str) -> Self {
        let mut files = Project::empty();
        files.set_env("HOME", "/home/agent");
        files.set_env("PIP_INDEX_URL", &format!("{url}/pypi/simple/"));
        files.set_env("UV_DEFAULT_INDEX", &format!("{url}/pypi/simple/"));
        files.write("home/agent/.hushlogin", "");
        files.write("proc/net/route", ROUTE_HEADINGS);
        files.write("proc/self/mountinfo", CONTAINER_MOUNTS);
        files.write("proc/self/status", "CapBnd:\t0000000000000000\n");
        Self { files, url: url.into() }
    }

    #[track_caller]
    pub fn probe(&self, arguments: &[&str]) -> Probed {
        let root = self.files.root().to_str().unwrap();
        Probed(self.files.door(&[&["probe", &self.url, "--root", root], arguments].concat()))
    }
}

impl Probed {
    /// `CHECK SUBJECT` of each check with this result.
    pub fn with(&self, result: &str) -> Vec<String> {
        let name =
            |check: &Value| format!("{} {}", check["check"].as_str().unwrap(), check["subject"].as_str().unwrap());
        self.0.json()["checks"].as_array().unwrap().iter().filter(|check| check["result"] == result).map(name).collect()
    }

    #[track_caller]
    pub fn fails(self, expected: &[&str]) -> Self {
        assert_eq!(self.with("fail"), expected, "{}", self.0.stderr);
        Self(self.0.exits(i32::from(!expected.is_empty())))
    }

    #[track_caller]
    pub fn has(self, result: &str, check: &str) -> Self {
        assert!(self.with(result).iter().any(|found| found == check), "{check} is not {result}:\n{}", self.0.text());
        self
    }
}
