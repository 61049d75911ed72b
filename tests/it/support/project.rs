//! A temporary folder in which the real binary runs.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{Client, Response, Upstream, eventually};

pub struct Project {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A running `door serve`, killed when dropped.
pub struct Door {
    /// Without a final slash.
    pub url: String,
    pub address: SocketAddr,
    pub proxy: Option<SocketAddr>,
    process: Process,
}

/// Its output goes to files, which cannot fill up as pipes do.
struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Project {
    /// With no file at all.
    pub fn empty() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new() }
    }

    /// Listens on a free port, has `upstream` for PyPI, cargo and `docker.io`, and an empty `default` list.
    pub fn new(upstream: &Upstream) -> Self {
        let project = Self::empty();
        // Whatever the machine has. Connections go round in turn, so any three in a row are on different loops.
        project.write("door.toml", "listen = \"127.0.0.1:0\"\nevent_loops = 3\n");
        for (table, path) in [("pypi.default", "/simple/"), ("cargo.default", "/index/"), ("oci.\"docker.io\"", "")] {
            project.configure(&format!("[upstream.{table}]\nurl = \"{}\"", upstream.url(path)));
            if upstream.authority.is_some() {
                project.configure(&format!("[upstream.{table}]\nca_file = \"upstream-ca.pem\""));
            }
        }
        if let Some(authority) = &upstream.authority {
            project.write("upstream-ca.pem", &authority.ca);
            project.configure("[upstream.file]\nca_file = \"upstream-ca.pem\"");
        }
        project.allowlist("default", "");
        project
    }

    /// As [`Self::new`], with this `default` list, locked.
    #[track_caller]
    pub fn locked(upstream: &Upstream, allowlist: &str) -> Self {
        let project = Self::new(upstream);
        project.allowlist("default", allowlist);
        project.door(&["lock"]).success();
        project
    }

    /// Merges TOML into `door.toml`.
    pub fn configure(&self, settings: &str) {
        let mut config = fs::read_to_string(self.path("door.toml")).unwrap_or_default().parse().unwrap();
        merge(&mut config, settings.parse().unwrap());
        self.write("door.toml", config.to_string());
    }

    pub fn allowlist(&self, name: &str, text: &str) {
        self.write(&format!("allowlists/{name}.toml"), text);
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// Every file below a folder, sorted.
    pub fn files(&self, relative: &str) -> Vec<PathBuf> {
        let (mut files, mut pending) = (Vec::new(), vec![self.path(relative)]);
        while let Some(path) = pending.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => files.extend(path.is_file().then_some(path)),
            }
        }
        files.sort();
        files
    }

    /// The files that the default list's lock has of an ecosystem that came after the first four.
    pub fn artifacts(&self, ecosystem: &str) -> Vec<String> {
        let lock: toml::Table = self.read("allowlists/default.lock").parse().unwrap();
        let pins = lock.get("pin").and_then(toml::Value::as_array).into_iter().flatten();
        let own = pins.filter(|pin| pin["package"].as_str().unwrap().starts_with(ecosystem));
        own.flat_map(|pin| pin["artifacts"].as_array().unwrap()).map(|it| it["name"].as_str().unwrap().into()).collect()
    }

    /// The kinds of the findings that keep each package of the default list waiting.
    pub fn waiting(&self) -> std::collections::BTreeMap<String, Vec<String>> {
        let lock: toml::Table = self.read("allowlists/default.lock").parse().unwrap();
        let kinds = |pin: &toml::Value| {
            let findings = pin["artifacts"].as_array().unwrap().iter().filter_map(|it| it.get("findings")?.as_array());
            let kinds = std::collections::BTreeSet::from_iter(
                findings.flatten().map(|it| it["kind"].as_str().unwrap().to_owned()),
            );
            (!kinds.is_empty()).then(|| (pin["package"].as_str().unwrap().to_owned(), Vec::from_iter(kinds)))
        };
        lock["pin"].as_array().unwrap().iter().filter_map(kinds).collect()
    }

    /// What inspection has saved, under whichever version of its rules.
    pub fn saved_findings(&self) -> Vec<PathBuf> {
        let start = self.path(".door/cache/findings-v").display().to_string();
        self.files(".door/cache").into_iter().filter(|path| path.display().to_string().starts_with(&start)).collect()
    }

    /// The store's file with this digest, in bare hex.
    pub fn stored(&self, sha256: &str) -> Option<PathBuf> {
        self.files(".door/store").into_iter().find(|path| path.file_name().unwrap() == sha256)
    }

    /// The binary, with none of this machine's variables, programs or settings in reach.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_door"));
        command.args(arguments).current_dir(self.root()).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.path("home")).env("PATH", self.path("bin")).envs(self.variables.iter().cloned());
        command
    }

    /// Runs a command to its end.
    #[track_caller]
    pub fn door(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(arguments))
    }

    /// As [`Self::door`], with 1 GiB for its data.
    pub fn capped(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "ulimit -d 1048576 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_door")]).args(arguments);
        command.current_dir(self.root()).env_clear();
        Output::of(command)
    }

    #[track_caller]
    pub fn serve(&self) -> Door {
        Door::start(self.command(&["serve"]))
    }

    /// The log's whole records, oldest first.
    pub fn records(&self) -> Vec<Value> {
        let mut segments = self.files(".door/audit");
        segments.retain(|path| path.parent() == Some(&self.path(".door/audit")));
        segments.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        let log = Vec::from_iter(segments.iter().flat_map(|path| fs::read(path).unwrap()));
        let lines = log.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        lines.map(|line| serde_json::from_slice(line).unwrap()).collect()
    }

    /// Moves each log of the chain to a folder of its own, as a fleet's copies lie, and names them, oldest first.
    pub fn logs_apart<const N: usize>(&self) -> [String; N] {
        let sealed = fs::read_dir(self.path(".door/audit/sealed")).unwrap().map(|entry| entry.unwrap().path());
        let mut logs = Vec::from_iter(sealed);
        logs.sort();
        logs.push(self.path(".door/audit"));
        assert_eq!(logs.len(), N);
        std::array::from_fn(|place| {
            let name = format!("log-{place}");
            fs::rename(&logs[place], self.path(&name)).unwrap();
            name
        })
    }

    /// The records of one kind, such as `fetch`.
    pub fn events(&self, event: &str) -> Vec<Value> {
        self.records().into_iter().filter(|record| record["event"] == event).collect()
    }

    pub fn requests(&self) -> Vec<Value> {
        self.events("request")
    }
}

fn merge(into: &mut toml::Table, from: toml::Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(old)), toml::Value::Table(new)) => merge(old, new),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

impl Output {
    /// Runs `command`, and fails the test if it hangs.
    #[track_caller]
    pub fn of(command: Command) -> Self {
        Process::spawn(command).wait()
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text());
        self
    }

    /// Looks in both streams.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "{text:?} is not in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "{text:?} is in:\n{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.text()))
    }
}

impl Door {
    /// Runs a `serve` command, and waits until it is ready.
    #[track_caller]
    pub fn start(command: Command) -> Self {
        let mut process = Process::spawn(command);
        let mut url = None;
        eventually("the door opens", || {
            let ended = process.child.try_wait().unwrap();
            assert!(ended.is_none(), "serve ended with {ended:?}:\n{}", process.output().text());
            url = process.announced("door is open at ");
            url.is_some()
        });
        let address = |url: &str| url.split_once("://").unwrap().1.parse().unwrap();
        let (url, proxy) = (url.unwrap(), process.announced("proxy port is open at "));
        Self { address: address(&url), proxy: proxy.as_deref().map(address), url, process }
    }

    pub fn client(&self) -> Client {
        Client::new(self.address)
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Response {
        self.client().get(target)
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    /// What it has printed so far.
    pub fn output(&self) -> Output {
        self.process.output()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
    }

    /// Sends SIGTERM, and expects exit code 0.
    #[track_caller]
    pub fn stop(self) -> Output {
        self.signal(Signal::TERM);
        self.process.wait().success()
    }

    #[track_caller]
    pub fn wait(self) -> Output {
        self.process.wait()
    }

    /// `kill -9`
    #[track_caller]
    pub fn kill(self) -> Output {
        self.signal(Signal::KILL);
        self.process.wait()
    }
}

impl Process {
    fn spawn(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let open = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        Self { child: command.stdout(open(&stdout)).stderr(open(&stderr)).spawn().unwrap(), stdout, stderr }
    }

    fn output(&self) -> Output {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Output { code: None, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    /// The word after `opening`, on a whole line of standard output.
    fn announced(&self, opening: &str) -> Option<String> {
        let stdout = self.output().stdout;
        let rest = stdout.split_inclusive('\n').find_map(|line| line.strip_prefix(opening)?.strip_suffix('\n'))?;
        rest.split(' ').next().map(String::from)
    }

    #[track_caller]
    fn wait(mut self) -> Output {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        Output { code: self.child.wait().unwrap().code(), ..self.output() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the process had printed:\n{}", self.output().text());
        } else {
            // A door outlives the panic of one of its tasks, such as that over mutexes in the wrong order.
            self.output().never_says("panicked at");
        }
    }
}
