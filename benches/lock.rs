//! Times locking.
//!
//! `cargo bench --bench lock -- 500` locks that many lists of 20 pins, from a pool of four times as many packages on a
//! loopback upstream. It needs GNU `time`.
//!
//! `cargo bench --bench lock -- npm` locks a `package-lock.json` of 1,500 packages from a loopback upstream.
//!
//! `cargo bench --bench lock -- list 10000` locks one list of that many PyPI packages, and `keep 10000` every release of
//! a page of that many files. Each is run at a tenth of the size too, and then allows one more package.
//!
//! `cargo bench --bench lock -- uv` solves real stacks beside `uv pip compile`, both cold, from this machine's PyPI.

#[path = "../tests/it/support/mod.rs"]
mod support;

#[path = "lock/one_list.rs"]
mod one_list;

use std::fmt::Write;
use std::process::Command;
use std::time::Instant;

use support::{Crate, NodePackage, Project, Release, Upstream};

/// Each rule brings one dependency.
const RULES: usize = 10;
const VERSIONS: usize = 3;
const FILE_SIZE: usize = 20_000;
const RUNS: usize = 5;
/// Seconds. uv may take far longer over one of the stacks.
const UV_PATIENCE: &str = "10";
const TIMED_OUT: i32 = 124;
const PYTHON: &str = "3.12";
const STACKS: [&str; 4] =
    ["pandas scikit-learn matplotlib pytest", "boto3 aiobotocore", "fastapi[standard]", "requests"];

fn main() {
    match std::env::args().skip(1).find(|argument| argument != "--bench").as_deref() {
        Some("uv") => beside_uv(),
        Some("npm") => npm_lock(),
        Some("list") => one_list::many_packages(),
        Some("keep") => one_list::many_releases(),
        size => at_scale(size.map_or(500, |size| size.parse().expect("the argument is a number of lists, or `uv`"))),
    }
}

fn at_scale(lists: usize) {
    let (upstream, pairs) = (Upstream::start(), (2 * lists).max(RULES));
    (0..pairs).for_each(|pair| publish(&upstream, pair));
    let project = Project::new(&upstream);
    std::fs::remove_file(project.path("allowlists/default.toml")).unwrap();
    (0..lists).for_each(|list| project.allowlist(&format!("task-{list}"), &allowlist(list, pairs)));

    println!("{lists} lists of {} pins, from {} packages\n", 2 * RULES, 2 * pairs);
    println!("| Command | Seconds | Peak MiB | Upstream requests |\n|---|---|---|---|");
    for (name, flag) in
        [("first", None), ("unchanged", None), ("check", Some("--check")), ("upgrade", Some("--upgrade"))]
    {
        let mut command = Command::new("time");
        command.args(["-f", "%M", "-o", "peak", env!("CARGO_BIN_EXE_door"), "lock", "--all", "--json"]).args(flag);
        let (seconds, stdout) = timed(command.current_dir(project.root()).env_remove("DOOR_CONFIG"));
        let report: serde_json::Value = serde_json::from_str(&stdout).unwrap();
        let done = report["lists"].as_array().unwrap();
        assert!(done.len() == lists && (name == "check" || done.iter().all(|list| list["packages"] == 2 * RULES)));
        let peak = project.read("peak").trim().parse::<f64>().unwrap() / 1024.0;
        println!("| `lock --all`, {name} | {seconds:.2} | {peak:.0} | {} |", upstream.take_requests().len());
    }
}

/// A quarter of the pool is crates.
fn is_crate(pair: usize) -> bool {
    pair % 4 == 3
}

fn publish(upstream: &Upstream, pair: usize) {
    let (app, lib) = (format!("app{pair}"), format!("lib{pair}"));
    // Hex digits compress about as well as source code does.
    let filler: String = (0..FILE_SIZE / 32).map(|part| support::sha256(format!("{pair} {part}"))).collect();
    for minor in 0..VERSIONS {
        let (version, filler) = (format!("1.{minor}.0"), if minor + 1 == VERSIONS { filler.as_str() } else { "" });
        if is_crate(pair) {
            upstream.add_crate(&Crate::new(&app, &version).depends(&lib, "^1").file("data", filler));
            upstream.add_crate(&Crate::new(&lib, &version).file("data", filler));
        } else {
            upstream.add_distribution(&Release::new(&app, &version).requires(&lib).file("app/data", filler).wheel());
            upstream.add_distribution(&Release::new(&lib, &version).file("lib/data", filler).wheel());
        }
    }
}

/// Lists overlap, and together they use the whole pool.
fn allowlist(list: usize, pairs: usize) -> String {
    let (mut pypi, mut cargo) = ("[pypi]\n".to_owned(), "[cargo]\n".to_owned());
    for pair in (0..RULES).map(|rule| (list + rule * (pairs / RULES)) % pairs) {
        writeln!(if is_crate(pair) { &mut cargo } else { &mut pypi }, "app{pair} = \"*\"").unwrap();
    }
    pypi + &cargo
}

/// Each package has a packument of 40 versions, and 20 files that together take about 40 KB.
fn npm_lock() {
    let (upstream, mut packages) = (Upstream::start(), serde_json::Map::new());
    for number in 0..1500 {
        let (name, needs) = (
            format!("package-{number}"),
            serde_json::json!({"dependencies": {format!("package-{}", number / 2): "^1"}}),
        );
        let filler = |file| String::from_iter((0..64).map(|part| support::sha256(format!("{number} {file} {part}"))));
        let newest = NodePackage::new(&name, "1.39.0", needs.clone());
        let newest = (0..20).fold(newest, |package, file| package.file(&format!("lib/{file}.js"), &filler(file)));
        let older = (0..39).map(|minor| NodePackage::new(&name, &format!("1.{minor}.0"), needs.clone()));
        packages.insert(format!("node_modules/{name}"), newest.locked(&upstream));
        NodePackage::publish_all(&upstream, &Vec::from_iter(older.chain([newest])));
    }
    let project = Project::new(&upstream);
    NodePackage::configure(&project, &upstream);
    project.write("package-lock.json", serde_json::json!({"lockfileVersion": 3, "packages": packages}).to_string());
    let mut command = Command::new("time");
    command.args(["-f", "%U + %S s of CPU, %M KiB", "-o", "cost", env!("CARGO_BIN_EXE_door"), "allow", "--json"]);
    let (seconds, stdout) =
        timed(command.arg("--from=package-lock.json").current_dir(project.root()).env_remove("DOOR_CONFIG"));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&stdout).unwrap()["lists"][0]["packages"], packages.len());
    println!("{} packages: {seconds:.1} s, {}", packages.len(), project.read("cost").trim());
}

/// A dry run is the solving alone. The two take turns, and each run has an empty cache.
fn beside_uv() {
    println!("| Stack | Packages | `door` seconds | `uv` seconds |\n|---|---|---|---|");
    for stack in STACKS {
        let (mut ours, mut theirs, mut packages) = (Vec::new(), Vec::new(), 0);
        for _ in 0..RUNS {
            let project = Project::empty();
            let door = || {
                let mut command = Command::new(env!("CARGO_BIN_EXE_door"));
                command.current_dir(project.root()).env_remove("DOOR_CONFIG");
                command
            };
            timed(door().arg("init"));
            project.allowlist("default", &format!("python = \"{PYTHON}\""));
            let wishes = stack.split(' ').map(|requirement| format!("pypi:{requirement}"));
            let (seconds, report) = timed(door().args(["allow", "--dry-run", "--json"]).args(wishes));
            packages =
                serde_json::from_str::<serde_json::Value>(&report).unwrap()["lists"][0]["packages"].as_u64().unwrap();
            ours.push(seconds);

            let requirements = project.write("requirements.in", stack.replace(' ', "\n"));
            let target = ["--python-version", PYTHON, "--python-platform", "x86_64-manylinux_2_34"];
            if theirs.last() != Some(&f64::INFINITY) {
                let mut uv = Command::new("timeout");
                uv.args([UV_PATIENCE, "uv", "pip", "compile", "--no-cache", "--no-python-downloads"]);
                theirs.push(timed(uv.args(target).arg(requirements)).0);
            }
        }
        let (ours, theirs) = (median(ours), median(theirs));
        let theirs = if theirs.is_finite() { format!("{theirs:.2}") } else { format!("Stopped after {UV_PATIENCE}") };
        println!("| `{stack}` | {packages} | {ours:.2} | {theirs} |");
    }
}

/// The seconds that a command took, and what it printed.
fn timed(command: &mut Command) -> (f64, String) {
    let started = Instant::now();
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} must be installed: {error}"));
    let seconds = started.elapsed().as_secs_f64();
    if output.status.code() == Some(TIMED_OUT) {
        return (f64::INFINITY, String::new());
    }
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    (seconds, String::from_utf8(output.stdout).unwrap())
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}
