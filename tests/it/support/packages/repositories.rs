//! A git repository for a fake forge.

use std::fs::{self, File};
use std::process::Command;

use super::super::{Project, Upstream};

pub struct Repository {
    name: String,
    pub commit: String,
    pub pack: Vec<u8>,
}

/// A bare repository that is being filled.
pub struct Git(tempfile::TempDir);

impl Repository {
    pub fn configure(project: &Project, upstream: &Upstream) {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let git = std::env::split_paths(&folders).map(|folder| folder.join("git")).find(|path| path.is_file());
        fs::create_dir_all(project.path("bin")).unwrap();
        std::os::unix::fs::symlink(git.expect("these tests need git"), project.path("bin/git")).unwrap();
        project.configure(&format!("upstream.git.\"forge.example\".url = {:?}", upstream.url("/forge/")));
    }

    /// It is `forge.example/o/NAME`, and has one commit.
    pub fn new(name: &str, files: &[(&str, &str)], date: &str) -> Self {
        Self::of_trees(name, date, |git| vec![git.tree(files)])
    }

    /// It has a commit for each of the trees that `make` gives, oldest first.
    pub fn of_trees(name: &str, date: &str, make: impl FnOnce(&Git) -> Vec<String>) -> Self {
        let git = Git(tempfile::tempdir().unwrap());
        git.run("init --quiet --bare", "");
        let seconds = date.parse::<jiff::Timestamp>().unwrap().as_second();
        let commit = |tree: &String| {
            format!(
                "commit refs/heads/main\ncommitter A <a@example.com> {seconds} +0000\ndata 0\nM 040000 {tree} \"\"\n"
            )
        };
        git.run("fast-import --quiet", &String::from_iter(make(&git).iter().map(commit)));
        let commit = git.id("rev-parse refs/heads/main", "");
        let pack = "pack-objects --quiet --stdout --revs --no-reuse-object --delta-base-offset";
        Self { name: name.into(), pack: git.run(pack, &format!("{commit}\n")), commit }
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

impl Git {
    /// A text that starts with `-> ` makes a link.
    pub fn tree(&self, files: &[(&str, &str)]) -> String {
        let mut script = String::from("commit refs/draft\ncommitter A <a@example.com> 0 +0000\ndata 0\n");
        script.extend(files.iter().map(|&(path, text)| {
            let (mode, text) = text.strip_prefix("-> ").map_or(("644", text), |target| ("120000", target));
            format!("M {mode} inline {path}\ndata {}\n{text}\n", text.len())
        }));
        self.run("fast-import --quiet --force", &script);
        self.id("rev-parse refs/draft^{tree}", "")
    }

    /// Has the same tree under each of `names`, at each of `depth` levels.
    pub fn nest(&self, tree: String, names: &[String], depth: usize) -> String {
        let entries =
            |tree: String| String::from_iter(names.iter().map(|name| format!("040000 tree {tree}\t{name}\n")));
        (0..depth).fold(tree, |tree, _| self.id("mktree", &entries(tree)))
    }

    fn id(&self, arguments: &str, input: &str) -> String {
        String::from_utf8(self.run(arguments, input)).unwrap().trim().into()
    }

    fn run(&self, arguments: &str, input: &str) -> Vec<u8> {
        let input_path = self.0.path().join("input");
        fs::write(&input_path, input).unwrap();
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(&self.0).stdin(File::open(input_path).unwrap());
        let output = command.args(arguments.split(' ')).output().expect("these tests need git");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }
}
