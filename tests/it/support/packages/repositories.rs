//! A git repository of one commit, for a fake forge.

use std::fs::{self, File};
use std::process::Command;

use super::super::{Project, Upstream};

pub struct Repository {
    name: String,
    pub commit: String,
    pub pack: Vec<u8>,
}

impl Repository {
    pub fn configure(project: &Project, upstream: &Upstream) {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let git = std::env::split_paths(&folders).map(|folder| folder.join("git")).find(|path| path.is_file());
        fs::create_dir_all(project.path("bin")).unwrap();
        std::os::unix::fs::symlink(git.expect("these tests need git"), project.path("bin/git")).unwrap();
        project.configure(&format!("upstream.git.\"forge.example\".url = {:?}", upstream.url("/forge/")));
    }

    /// It is `forge.example/o/NAME`.
    pub fn new(name: &str, files: &[(&str, &str)], date: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let git = |arguments: &str, input: &str| {
            let input_path = folder.path().join("input");
            fs::write(&input_path, input).unwrap();
            let mut command = Command::new("git");
            command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            command.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(&folder).stdin(File::open(input_path).unwrap());
            let output = command.args(arguments.split(' ')).output().expect("these tests need git");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            output.stdout
        };
        let seconds = date.parse::<jiff::Timestamp>().unwrap().as_second();
        let mut script = format!("commit refs/heads/main\ncommitter A <a@example.com> {seconds} +0000\ndata 0\n");
        script.extend(files.iter().map(|(path, text)| format!("M 644 inline {path}\ndata {}\n{text}\n", text.len())));
        git("init --quiet --bare", "");
        git("fast-import --quiet", &script);
        let commit = String::from_utf8(git("rev-parse refs/heads/main", "")).unwrap();
        let pack = git("pack-objects --quiet --stdout --revs --no-reuse-object --delta-base-offset", &commit);
        Self { name: name.into(), commit: commit.trim().into(), pack }
    }

    pub fn publish(&self, upstream: &Upstream) {
        let Self { name, commit, pack } = self;
        let packet = |line: String| format!("{:04x}{line}", line.len() + 4);
        let refs = [format!("{commit} HEAD\0symref=HEAD:refs/heads/main\n"), format!("{commit} refs/heads/main\n")];
        let refs = format!("001e# service=git-upload-pack\n0000{}0000", refs.map(packet).concat());
        upstream.add_file(&format!("/forge/o/{name}.git/info/refs"), refs);
        upstream.add_file(&format!("/forge/o/{name}.git/git-upload-pack"), [b"0008NAK\n", &pack[..]].concat());
    }
}
