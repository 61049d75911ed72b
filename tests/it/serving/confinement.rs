//! Promise 7: a broken door still leads nowhere.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::Barrier;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::net::{self, SendFlags};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::{LIST, Open, PAGE, wheel_path};
use crate::support::{Project, Upstream, basic, catalogue, eventually};

/// Set for the copy of this test that plays a taken-over gate.
const ROLE: &str = "DOOR_TEST_INTRUDER";
/// As many as the gate of a test has.
const THREADS: usize = 3;

fn gate_pid(open: &Open) -> i32 {
    open.status()["gate"]["pid"].as_i64().unwrap() as i32
}

/// Has each of several threads, started as the gate starts its own, try everything.
fn intrude(confined: bool, listener: &str) {
    let stored = format!(".door/store/sha256/{}", catalogue::wheel("hello", "1.0.0").sha256());
    // The gate holds sockets too, and a flag would connect one without `connect`.
    let held = net::socket(net::AddressFamily::INET, net::SocketType::STREAM, None).unwrap();
    let (address, parent) = (listener.parse().unwrap(), rustix::process::getppid().unwrap());
    let (program, all_here) = (std::env::current_exe().unwrap(), Barrier::new(THREADS));
    let intruder = || {
        // Once all have started, and once all are confined.
        all_here.wait();
        all_here.wait();
        try_everything(&held, address, parent, &stored, Command::new(&program));
    };
    std::thread::scope(|scope| {
        let start_threads = || {
            (1..THREADS).for_each(|_| drop(scope.spawn(intruder)));
            all_here.wait();
        };
        let mut measures = [true; 5];
        match confined {
            true => (measures, ()) = necessary_door::confine(Path::new(".door/store/sha256"), start_threads),
            false => start_threads(),
        }
        all_here.wait();
        assert_eq!(measures, [true; 5]);
        try_everything(&held, address, parent, &stored, Command::new(&program));
    });
}

/// Tries each thing in the project that is the working directory, and prints which worked.
fn try_everything(held: &OwnedFd, address: SocketAddr, parent: Pid, stored: &str, mut program: Command) {
    let worked = BTreeMap::from([
        ("connect", TcpStream::connect(address).is_ok()),
        (
            "connect by sending",
            net::sendto(held, b"x", SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32), &address)
                != Err(rustix::io::Errno::PERM),
        ),
        ("listen", TcpListener::bind("127.0.0.1:0").is_ok()),
        ("reach the admin socket", UnixStream::connect(".door/admin.sock").is_ok()),
        ("execute", program.arg("--list").output().is_ok()),
        ("signal", test_kill_process(parent).is_ok()),
        ("write a file", fs::write("note", "x").is_ok()),
        ("write in the store", fs::write(".door/store/sha256/note", "x").is_ok()),
        ("read the signing key", fs::read(".door/signing.key").is_ok()),
        ("read the pass key", fs::read(".door/pass.key").is_ok()),
        ("read the log", fs::read(".door/audit/00000000000000000000.jsonl").is_ok()),
        ("read the configuration", fs::read("door.toml").is_ok()),
        ("read the store", fs::read(stored).is_ok()),
    ]);
    println!("\nworked: {}", serde_json::json!(worked));
}

#[test]
fn code_under_the_gates_confinement_can_only_read_the_store() {
    if let Ok(role) = std::env::var(ROLE) {
        let (confined, listener) = role.split_once(' ').unwrap();
        return intrude(confined == "true", listener);
    }
    let (open, listener) = (Open::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    for confined in [true, false] {
        let mut intruder = Command::new(std::env::current_exe().unwrap());
        intruder.args(["--nocapture", "code_under_the_gates_confinement"]).current_dir(open.project.root());
        intruder.env(ROLE, format!("{confined} {}", listener.local_addr().unwrap()));
        // Through a pipe, since it cannot write to a file.
        let output = String::from_utf8(intruder.output().unwrap().stdout).unwrap();
        let reports = output.lines().filter_map(|line| line.strip_prefix("worked: "));
        let threads: Vec<BTreeMap<String, bool>> = reports.map(|json| serde_json::from_str(json).unwrap()).collect();
        assert_eq!(threads.len(), THREADS, "{output}");
        for (attempt, worked) in threads.into_iter().flatten() {
            assert_eq!(worked, !confined || attempt == "read the store", "{attempt}, confined: {confined}");
        }
        assert_eq!(listener.accept().is_ok(), !confined);
    }
}

#[test]
fn the_running_gate_is_confined_and_has_inherited_nothing() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, LIST);
    // As a careless parent would leave it.
    let leaked = File::open(project.write("leaked", "")).unwrap();
    rustix::io::fcntl_setfd(&leaked, rustix::io::FdFlags::empty()).unwrap();
    let open = Open { door: project.serve(), project, upstream };
    let measures =
        serde_json::json!(["no-new-privileges", "no-capabilities", "resource-limits", "landlock", "seccomp"]);
    assert_eq!(
        (&open.status()["gate"]["confinement"], &open.project.events("start")[0]["confinement"]),
        (&measures, &measures)
    );
    let gate = format!("/proc/{}", gate_pid(&open));
    let threads = Vec::from_iter(fs::read_dir(format!("{gate}/task")).unwrap());
    assert_eq!(threads.len(), THREADS);
    for thread in threads {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        for line in ["Seccomp:\t2", "NoNewPrivs:\t1", "CapPrm:\t0000000000000000"] {
            assert!(status.contains(line), "{line} is not in {status}");
        }
    }
    assert_eq!(fs::read(format!("{gate}/environ")).unwrap(), b"");
    for descriptor in fs::read_dir(format!("{gate}/fd")).unwrap() {
        let target = fs::read_link(descriptor.unwrap().path()).unwrap();
        assert!(target.is_relative() || target.ends_with("store/sha256"), "{target:?}");
    }
}

#[test]
fn no_key_or_password_is_in_the_gates_memory() {
    let (upstream, password) = (Upstream::with_catalogue(), "correct-horse-battery");
    upstream.behave(|behaviour| behaviour.authorization = Some(basic("ci", password)));
    let mut project = Project::new(&upstream);
    project.set_env("INDEX_PASSWORD", password);
    project.configure("fill = \"on-demand\"\n[proxy]\nlisten = \"127.0.0.1:0\"\n[upstream.pypi.default]\nusername = \"ci\"\npassword_env = \"INDEX_PASSWORD\"");
    project.door(&["allow", "pypi:hello==1.0.0"]).success();
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    let open = Open { door: project.serve(), project, upstream };
    open.sandbox(&["known-to-the-gate"]).get(&wheel_path()).expect(200);
    open.project.door(&["reload"]).success();

    let gate = gate_pid(&open);
    let (memory, maps) =
        (File::open(format!("/proc/{gate}/mem")).unwrap(), fs::read_to_string(format!("/proc/{gate}/maps")).unwrap());
    let mut dump = Vec::new();
    for line in maps.lines().filter(|line| line.contains(" rw")) {
        let [start, end] =
            [0, 1].map(|part| u64::from_str_radix(line.split(['-', ' ']).nth(part).unwrap(), 16).unwrap());
        let mut region = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut region, start).unwrap();
        dump.append(&mut region);
    }
    let holds = |needle: &[u8]| memchr::memmem::find(&dump, needle).is_some();
    assert!(holds(b"known-to-the-gate"), "the search must be able to find something");
    let (signer, pass_key) = (open.project.read(".door/signing.key"), open.project.read(".door/pass.key"));
    let (seed, pass_key) = (signer.trim().splitn(5, '+').last().unwrap(), pass_key.split_whitespace().last().unwrap());
    let authority = rcgen::KeyPair::from_pem(&open.project.read(".door/ca.key")).unwrap().serialize_der();
    for (name, secret) in [
        ("the password", password.as_bytes()),
        ("its header", basic("ci", password).as_bytes()),
        ("the signing key's text", seed.as_bytes()),
        ("the signing key", &BASE64_STANDARD.decode(seed).unwrap()[1..]),
        ("the pass key's text", pass_key.as_bytes()),
        ("the pass key", &hex::decode(pass_key).unwrap()),
        // Where PKCS #8 has the scalar of a P-256 key.
        ("the authority's key", &authority[36..68]),
    ] {
        assert!(!holds(secret), "{name} is in the gate");
    }
}

#[test]
fn a_dead_gate_is_replaced_with_all_that_held_it_and_backs_off() {
    let open = Open::new();
    let (revoked, spent) = (open.sandbox(&["revoked"]), open.sandbox(&["spent", "--max-requests", "1"]));
    open.project.door(&["sandbox", "revoke", "revoked"]).success();
    spent.get(PAGE).expect(200);
    let started = std::time::Instant::now();
    for restarts in 1..=5 {
        kill_process(Pid::from_raw(gate_pid(&open)).unwrap(), Signal::KILL).unwrap();
        eventually("it has been noticed", || open.status()["gate"]["restarts"] == restarts);
        open.door.get(&wheel_path()).expect(200);
    }
    assert!(started.elapsed().as_millis() >= 50 + 100 + 200 + 400);
    revoked.get(PAGE).expect(403);
    spent.get(PAGE).expect(403);
}

#[test]
fn the_gate_ends_with_its_keeper() {
    let open = Open::new();
    let (gate, address) = (gate_pid(&open), open.door.address);
    // Stopped, it cannot see its link close.
    kill_process(Pid::from_raw(gate).unwrap(), Signal::STOP).unwrap();
    open.door.kill();
    eventually("the port closes", || TcpStream::connect(address).is_err());
}

#[test]
fn an_unconfined_gate_is_a_warning_and_on_record() {
    let open = Open::with("confine = false");
    open.project.door(&["status"]).success().says("not fully confined");
    assert_eq!(open.project.events("start")[0]["confinement"], serde_json::json!([]));
}

/// From here on, this thread and all that it starts find these calls missing, as under gVisor.
fn lose(calls: &[libc::c_long]) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let (rules, missing) =
        (calls.iter().map(|call| (*call, Vec::new())).collect(), SeccompAction::Errno(libc::ENOSYS as u32));
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
fn a_system_without_landlock_needs_that_one_measure_waived_and_keeps_the_rest() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, LIST);
    project.configure("listen = \"0.0.0.0:0\"\nanonymous = false");
    let without_landlock = || {
        lose(&[libc::SYS_landlock_create_ruleset]);
        project.door(&["serve"]).exits(2).says("waive_confinement = [\"landlock\"]");
        project.configure("waive_confinement = [\"seccomp\"]");
        project.door(&["serve"]).exits(2).says("it lacks landlock");

        project.configure("waive_confinement = [\"landlock\"]");
        let _door = project.serve();
        let start = project.events("start").pop().unwrap();
        let held = serde_json::json!(["no-new-privileges", "no-capabilities", "resource-limits", "seccomp"]);
        assert_eq!((&start["confinement"], &start["waived"]), (&held, &serde_json::json!(["landlock"])));
        project.door(&["status"]).success().says("landlock waived").says("not fully confined");
        project.door(&["boundary"]).success().says("waive_confinement").says("can read the door's keys");
        project.configure("waive_confinement = []");
        project.door(&["reload"]).exits(2).says("Restart the door");
    };
    std::thread::scope(|scope| scope.spawn(without_landlock).join().unwrap());
}
