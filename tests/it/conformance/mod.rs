//! One suite for every ecosystem, a made-up one among them: all that shared code promises to do for each.

mod samples;

use std::fs;
use std::iter::once_with;

use samples::{CODE, PUBLISHED, Publish, Sample};
use serde_json::{Value, json};

use crate::support::{Project, Upstream, sha256};

const LIST: &str = "allowlists/default.toml";
const LOCK: &str = "allowlists/default.lock";

macro_rules! conformance {
    ($($ecosystem:ident),*: $checks:tt) => {
        const COVERED: &[&str] = &[$(stringify!($ecosystem)),*];
        $(conformance!(@module $ecosystem $checks);)*
    };
    (@module $ecosystem:ident [$($check:ident),*]) => {
        mod $ecosystem {
            $(#[test]
            fn $check() {
                super::$check(super::Case::new(super::samples::$ecosystem));
            })*
        }
    };
}

conformance!(pypi, cargo, oci, file, apt, git, hf, conda, npm, go, toy: [
    only_what_is_pinned_is_served_and_all_of_it_is_evidence,
    install_time_code_waits_for_approval_whatever_the_lock_says,
    install_time_code_waits_under_files_too,
    denials_tripwires_and_passes_take_pins_away,
    other_bytes_are_never_sent,
    the_store_keeps_and_carries_its_files,
    operators_can_review_and_remove_it
]);

/// A list that allows a harmless package and one with install-time code. A third is published and not allowed.
struct Case {
    upstream: Upstream,
    project: Project,
    plain: Sample,
    hooked: Sample,
    unlisted: Sample,
}

impl Case {
    fn new(publish: Publish) -> Self {
        let upstream = Upstream::start();
        let [plain, hooked, unlisted] = [("plain", false), ("hooked", true), ("unlisted", false)]
            .map(|(name, code)| publish(&upstream, name, code));
        let project = Project::new(&upstream);
        samples::configure(&project, &upstream);
        project.door(&["allow", &plain.package, "--dry-run"]).success();
        assert!(!project.path(LOCK).exists());
        project.door(&["allow", &plain.package, &hooked.package]).success();
        Self { upstream, project, plain, hooked, unlisted }
    }

    fn prepend(&self, settings: &str) {
        self.project.write(LIST, format!("{settings}\n{}", self.project.read(LIST)));
    }

    fn token(&self, options: &[&str]) -> String {
        let pass = self.project.door(&[&["sandbox", "create", "eval", "--json"], options].concat()).success().json();
        pass["token"].as_str().unwrap().to_owned()
    }

    fn last_request(&self) -> Value {
        self.project.requests().pop().unwrap()
    }
}

#[test]
fn the_suite_covers_every_registered_ecosystem() {
    let message = Project::empty().door(&["explain", "none"]).exits(2).text();
    let listed = message.split_once("Start it with ").unwrap().1.lines().next().unwrap();
    assert_eq!(
        Vec::from_iter(listed.split(' ').filter_map(|word| word.trim_end_matches(',').strip_suffix(':'))),
        COVERED
    );
}

fn only_what_is_pinned_is_served_and_all_of_it_is_evidence(case: Case) {
    let Case { project, plain, unlisted, upstream, .. } = &case;
    let (door, token) = (project.serve(), case.token(&[]));
    upstream.take_requests();
    let client = || door.client().token(&token);
    plain.page.iter().for_each(|page| drop(client().get(page).expect(200)));
    assert_eq!(plain.get(client()).expect(200).body, plain.bytes);
    let record = case.last_request();
    assert_eq!((&record["package"], &record["sha256"]), (&json!(plain.package), &json!(sha256(&plain.bytes))));
    for refusal in unlisted.page.iter().map(|page| client().get(page)).chain(once_with(|| unlisted.get(client()))) {
        assert!([403, 404].contains(&refusal.status) && refusal.text().contains("door allow"), "{}", refusal.text());
        assert_eq!(case.last_request()["reason"], "not-allowed");
    }
    assert!(upstream.take_requests().is_empty());
    door.stop();

    project.door(&["audit", "verify", "--strict"]).success();
    project.door(&["audit", "replay"]).success();
    project.door(&["audit", "report", "--out", "-"]).success().says(&plain.package);
    project.door(&["suggest"]).success().says("door allow").says("unlisted");
    let export = |format| project.door(&["audit", "export", "--sandbox", "eval", "--format", format]).success();
    let components = export("cyclonedx").json()["components"].clone();
    assert_eq!(components.as_array().unwrap().len(), 1);
    assert!(components[0]["purl"].as_str().unwrap().starts_with(&plain.purl), "{components}");
    project.allowlist("again", &export("allowlist").stdout);
    project.door(&["lock", "--list", "again"]).success();
    assert_eq!(project.door(&["explain", &plain.package, "--list", "again", "--json"]).json()["served"], true);
    let replay = crate::support::Door::start(project.command(&["serve", "--replay", "eval"]));
    assert_eq!(plain.get(replay.client()).expect(200).body, plain.bytes);
}

fn install_time_code_waits_for_approval_whatever_the_lock_says(case: Case) {
    let Case { project, hooked, .. } = &case;
    project.door(&["lock", "--check"]).exits(1).says(&hooked.package);
    let lock = project.read(LOCK);
    let stripped: Vec<_> = lock.lines().filter(|line| !line.starts_with("findings = ")).collect();
    assert!(stripped.len() < lock.lines().count());
    project.write(LOCK, stripped.join("\n"));
    let door = project.serve();
    assert!(hooked.get(door.client()).expect(403).text().contains("door approve"));
    assert_eq!(case.last_request()["reason"], "install-script");

    project.write(LOCK, lock);
    project.door(&["approve", &hooked.package, "--reason", "read", "--by", "ops@example.com"]).success().says(CODE);
    project.door(&["lock", "--check"]).success();
    project.door(&["reload"]).success();
    assert_eq!(hooked.get(door.client()).expect(200).body, hooked.bytes);
    door.stop();
    let report = project.door(&["audit", "report", "--out", "-"]).success().stdout;
    let served = report.split_once("<h2>Install-time code served").unwrap().1.split_once("</section>").unwrap().0;
    assert!(served.contains(&hooked.package) && served.contains("ops@example.com"), "{served}");
}

fn install_time_code_waits_under_files_too(Case { project, hooked, upstream, .. }: Case) {
    let url = upstream.add_file("/by-its-url", hooked.bytes);
    let report = project.door(&["allow", &format!("file:{url}"), "--list", "by-url", "--json"]).success().json();
    assert_eq!(report["lists"][0]["blocked"].as_array().unwrap().len(), usize::from(hooked.installs_by_url));
}

fn denials_tripwires_and_passes_take_pins_away(case: Case) {
    let Case { project, plain, .. } = &case;
    let door = project.serve();
    let outcome = |options: &[&str]| {
        let status = plain.get(door.client().token(&case.token(options))).status;
        (status == 200, case.last_request()["reason"].as_str().unwrap().to_owned())
    };
    assert_eq!(outcome(&["--as-of", PUBLISHED]), (true, "pinned".into()));
    assert_eq!(outcome(&["--as-of", "2020-01-01"]).0, !plain.is_dated);
    assert_eq!(outcome(&["--deny", &plain.package]), (false, "denied".into()));
    for (key, reason) in [("deny", "denied"), ("tripwires", "tripwire")] {
        case.prepend(&format!("{key} = [{:?}]", plain.package));
        project.door(&["reload"]).success();
        assert_eq!(outcome(&[]), (false, reason.into()));
    }
    assert!(!plain.get(door.client()).text().contains("tripwire"));
    door.stop();
    assert!(project.events("alert").iter().any(|alert| alert["kind"] == "tripwire"));
}

fn other_bytes_are_never_sent(case: Case) {
    let Case { project, plain, upstream, .. } = &case;
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    upstream.corrupt(&plain.upstream_path);
    project.door(&["fetch"]).exits(1).says(&plain.package);
    plain.get(project.serve().client()).expect(502);
    // git refuses a damaged pack before the door has anything to compare.
    assert_eq!(case.last_request()["reason"], if plain.is_posted() { "upstream" } else { "hash-mismatch" });
    assert!(project.stored(&sha256(&plain.bytes)).is_none());
}

fn the_store_keeps_and_carries_its_files(case: Case) {
    let Case { project, plain, hooked, upstream, .. } = &case;
    project.door(&["store", "gc"]).success();
    assert!([plain, hooked].iter().all(|sample| project.stored(&sha256(&sample.bytes)).is_some()));
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.door(&["store", "export", "--out", "files.tar"]).success();
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    upstream.switch_off();
    project.configure("fill = \"never\"");
    project.door(&["store", "import", "files.tar"]).success();
    assert_eq!(plain.get(project.serve().client()).expect(200).body, plain.bytes);
}

fn operators_can_review_and_remove_it(case: Case) {
    let Case { project, plain, hooked, upstream, .. } = &case;
    let lock = project.write("before.lock", project.read(LOCK));
    upstream.take_requests();
    project.door(&["lock"]).success();
    assert!(upstream.take_requests().is_empty() && fs::read_to_string(lock).unwrap() == project.read(LOCK));
    project.door(&["explain", &plain.package]).success().says("default.toml:");
    project.door(&["boundary"]).success().says(&plain.package).says(&hooked.package);
    project.door(&["scan"]).success().never_says("plain");
    if let Some((ecosystem, version)) = plain.osv {
        let name = plain.package.split([':', '@', '=']).nth(1);
        let affected = json!([{"package": {"ecosystem": ecosystem, "name": name}, "versions": [version]}]);
        project.write("osv/MAL-1.json", json!({"id": "MAL-1", "affected": affected}).to_string());
        project.door(&["scan", "--osv", "osv", "--offline"]).exits(1).says("MAL-1").says(&plain.package);
    }

    project.door(&["remove", &hooked.package]).success();
    assert_eq!(project.door(&["diff", "before.lock", "--json"]).success().json()["removed"], json!([hooked.package]));
    project.door(&["store", "gc"]).success();
    assert!(project.stored(&sha256(&hooked.bytes)).is_none());
}

#[test]
fn a_rule_for_one_denied_version_only_warns_although_the_upstream_has_removed_it() {
    let upstream = Upstream::start();
    let project = Project::new(&upstream);
    samples::configure(&project, &upstream);
    for name in ["hooked", "unlisted"] {
        samples::apt(&upstream, name, false);
    }
    let cases: [(Publish, _, _); 5] = [
        (samples::pypi, "==", "==9.0"),
        (samples::cargo, "@", "=9.0.0"),
        (samples::npm, "@", "9.0.0"),
        (samples::go, "@", "v1.9.0"),
        (samples::apt, "=", "9"),
    ];
    for (publish, separator, rule) in cases {
        let sample = publish(&upstream, "plain", false);
        let (name, _) = sample.package.rsplit_once(separator).unwrap();
        let ((table, key), version) = (name.split_once(':').unwrap(), rule.trim_start_matches('='));
        project.write(LIST, format!("deny = [\"{name}{separator}{version}\"]\n[{table}]\n{key:?} = {rule:?}"));
        project.door(&["lock"]).success().says("is denied, so it is not pinned");
        project.door(&["lock", "--check"]).success();
    }
}
