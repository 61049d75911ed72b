mod ecosystems;

use serde_json::{Value, json};

use super::{LIST, each, is_served};
use crate::support::{Output, Project, Reply, Upstream, catalogue, zip};

const RULES: &str = "# Ours.\n[pypi]\nhello = \"==1.0.0\"\nshout = \"*\"\n[cargo]\nadder = \"=1.1.0\"\n";

fn record(id: &str, ecosystem: &str, name: &str, terms: Value) -> (String, String) {
    let mut affected = terms;
    affected["package"] = json!({"ecosystem": ecosystem, "name": name});
    (format!("{id}.json"), json!({"id": id, "summary": "Bad\u{1b}[2J\nthings", "affected": [affected]}).to_string())
}

fn range(events: Value) -> Value {
    json!({"ranges": [{"type": "ECOSYSTEM", "events": events}]})
}

fn advisories() -> Vec<(String, String)> {
    vec![
        record("PYSEC-1", "PyPI", "Hello", range(json!([{"introduced": "0"}, {"fixed": "1.1"}]))),
        record("PYSEC-2", "PyPI", "hello", range(json!([{"introduced": "1.1"}]))),
        record("MAL-1", "RubyGems", "hello", range(json!([{"introduced": "0"}]))),
        record("MAL-2", "A Future Ecosystem", "adder", json!({"versions": ["1.1.0"]})),
        (
            "MAL-3.json".into(),
            record("MAL-3", "PyPI", "hello", json!({"versions": ["1.0.0"]})).1.replacen(
                '{',
                r#"{"withdrawn":"2025-01-01T00:00:00Z","#,
                1,
            ),
        ),
    ]
}

#[test]
fn an_advisory_only_warns_whether_from_a_folder_a_zip_or_a_url() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    advisories().iter().for_each(|(name, json)| drop(project.write(&format!("osv/deep/{name}"), json)));
    project.write("all.zip", zip(advisories()));
    for source in ["osv", "all.zip", &upstream.add_file("/osv/all.zip", zip(advisories()))] {
        let report = project.door(&["scan", "--osv", source, "--deny", "--json"]).success().json();
        assert_eq!(
            (each(&report["advisories"], "id"), &report["malware"]),
            (vec!["PYSEC-1".into()], &json!([])),
            "{source}"
        );
    }
    project.door(&["scan", "--osv", "osv"]).success().says("fixed in 1.1").says(r"Bad\u{1b}[2J\nthings");
    assert_eq!(project.read(LIST), RULES);
}

#[test]
fn malware_fails_until_it_is_denied() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    let rustsec = json!({"versions": ["1.1.0"], "database_specific": {"categories": ["malicious"]}});
    let malware = [
        record("MAL-9", "PyPI", "shout", range(json!([{"introduced": "0"}]))),
        record("RUSTSEC-1", "crates.io", "adder", rustsec),
    ];
    project.write("all.zip", zip(malware));
    upstream.take_requests();
    let scan = |more: &[&str]| project.door(&[&["scan", "--offline", "--osv", "all.zip"], more].concat());
    scan(&[]).exits(1).says("MALWARE: pypi:shout==1.0.0").says("--deny");
    assert_eq!(project.read(LIST), RULES);
    scan(&["--deny"]).exits(1).says("Denied");
    let list = project.read(LIST);
    assert!(list.contains("# Ours.") && list.contains(r#"deny = ["pypi:shout", "cargo:adder@1.1.0"]"#), "{list}");
    assert_eq!(
        ["pypi:shout", "cargo:adder", "pypi:hello"].map(|package| is_served(&project, package)),
        [false, false, true]
    );
    scan(&["--deny"]).success().says("denied already");
    assert!(upstream.requests().is_empty());
}

#[test]
fn what_was_yanked_has_vanished_or_has_moved_is_named() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, &format!("{RULES}[oci]\nbase = \"1.0\""));
    assert_eq!(project.door(&["scan", "--json"]).success().json()["upstream"], json!([]));
    upstream.add_distribution(&catalogue::wheel("hello", "1.0.0").yanked());
    upstream.answer("/simple/shout/", Reply::new(404));
    upstream.add_crate(&catalogue::krate("adder", "1.1.0").file("new.rs", ""));
    upstream.add_image("library/base", "1.0", &catalogue::image("library/answers"));
    let report = project.door(&["scan", "--json"]).success().json();
    assert_eq!(each(&report["upstream"], "state"), ["yanked", "vanished", "changed", "moved"]);
    project.door(&["scan"]).success().says("advisories not checked");
}

#[test]
fn no_record_is_passed_over_in_silence() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let (_, malware) = record("MAL-9", "PyPI", "hello", json!({"versions": ["1.0.0"]}));
    let scan = |more: &[(&str, Vec<u8>)]| {
        let others = advisories().into_iter().map(|(name, json)| (name, json.into_bytes()));
        project.write("all.zip", zip(others.chain(more.iter().map(|(name, bytes)| ((*name).into(), bytes.clone())))));
        project.capped(&["scan", "--offline", "--osv", "all.zip"])
    };
    scan(&[("a.yml", vec![]), ("b.zip", vec![]), ("c.json", "{}".into())])
        .success()
        .says("a.yml")
        .says("b.zip")
        .says("c.json");
    scan(&[("cut.json", malware[..40].into())]).exits(1).says("cut.json in all.zip is damaged");
    for (field, item, count) in [("database_specific", "{\"a\":0},", 3_000_000), ("affected", "{},", 9_000_000)] {
        let flood = format!("{{\"id\":\"A\",\"{field}\":[{}{{}}]}}", item.repeat(count));
        scan(&[("flood.json", flood.into())]).exits(1).says("too large");
    }

    project.write("elsewhere/MAL-9.json", malware);
    project.write("osv/notes.yml", "");
    for (target, link) in [("elsewhere", "osv/linked"), ("osv", "elsewhere/circle")] {
        std::os::unix::fs::symlink(project.path(target), project.path(link)).unwrap();
    }
    project.door(&["scan", "--offline", "--osv", "osv"]).exits(1).says("MAL-9").says("notes.yml");
}

#[test]
fn a_failed_download_beside_good_records_does_not_pass() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    project.write("osv/good.zip", zip(advisories()));
    let scan = || project.door(&["scan", "--offline", "--osv", "osv"]);
    scan().success();
    let empty = zip(Vec::<(&str, &str)>::new());
    let (missing, denied) = (&b"404: Not Found"[..], &br#"{"id": "forbidden"}"#[..]);
    for (name, bytes) in [("all.zip", missing), ("all.zip", denied), ("a.json", missing), ("empty.zip", &empty)] {
        project.write(&format!("osv/{name}"), bytes);
        scan().exits(1).says(&format!("{name} is damaged"));
        std::fs::remove_file(project.path(&format!("osv/{name}"))).unwrap();
    }
    std::os::unix::fs::symlink("gone", project.path("osv/PyPI")).unwrap();
    scan().exits(1).says("PyPI is damaged");
}

#[test]
fn a_damaged_export_hides_no_malware_of_another() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    project.write("osv/m.json", record("MAL-1", "PyPI", "hello", range(json!([{"introduced": "0"}]))).1);
    project.write("osv/cut.zip", &zip(advisories())[..100]);
    project.write("failed.zip", "{}");
    let scanned = project.door(&["scan", "--offline", "--osv", "osv", "--osv", "failed.zip"]).exits(1);
    scanned.says("MALWARE").says("cut.zip is damaged").says("failed.zip is damaged");
}

#[test]
fn a_zip_whose_directory_leaves_records_out_is_damaged() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let harmless = &advisories()[0].1;
    let whole = zip([("a.json", harmless), ("b.json", harmless)]);
    let (mut undercounted, mut renamed, end) = (whole.clone(), whole.clone(), whole.len());
    (undercounted[end - 14], undercounted[end - 12]) = (1, 1);
    renamed[whole.windows(6).rposition(|name| name == b"b.json").unwrap() + 5] = b'o';
    for (bytes, code) in [(whole.repeat(2), 1), (undercounted, 1), (renamed, 1), (whole, 0)] {
        project.write("all.zip", bytes);
        let scanned = project.door(&["scan", "--offline", "--osv", "all.zip"]).exits(code);
        assert_eq!((scanned.stdout + &scanned.stderr).contains("all.zip is damaged"), code == 1);
    }
}

#[test]
fn a_tag_or_a_status_that_is_hard_to_read_does_not_pass() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    project.write("osv/good.zip", zip(advisories()));
    let affected = json!([{"package": {"ecosystem": "PyPI", "name": "hello"}, "ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}]}]}]);
    for (tags, says) in
        [(r#""\ud83d":1,"cwe_ids":["CWE-506"]"#, "MALWARE"), (r#""cwe_ids":["CWE-506",1e999]"#, "damaged")]
    {
        project.write("osv/a.json", format!(r#"{{"id":"A","affected":{affected},"database_specific":{{{tags}}}}}"#));
        project.door(&["scan", "--offline", "--osv", "osv"]).exits(1).says(says);
    }
    let page = r#"{"files":[],"project-status":{"status":"quarantined","x":1e999}}"#;
    upstream.answer("/simple/shout/", Reply::ok("application/json", page));
    project.door(&["scan"]).exits(1).says("could not be looked up");
}

#[test]
fn damaged_records_do_not_end_the_lookups() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    project.write("osv/good.zip", zip(advisories()));
    (0..20).for_each(|n| drop(project.write(&format!("osv/{n}.json"), "{")));
    project.door(&["scan", "--osv", "osv"]).exits(1).says("is damaged").never_says("remaining pins");
}

#[test]
fn an_upstream_that_fails_does_not_end_the_lookups_at_another() {
    let upstream = Upstream::with_catalogue();
    let names = Vec::from_iter((0..60).map(|n| format!("p{n}")));
    names.iter().for_each(|name| upstream.add_distribution(&crate::support::Release::new(name, "1").wheel()));
    let projects = String::from_iter(names.iter().map(|name| format!("{name} = '*'\n")));
    let project = Project::locked(&upstream, &format!("[cargo]\nadder = '=1.0.0'\n[pypi]\n{projects}"));
    upstream.take_requests();
    names.iter().for_each(|name| upstream.answer(&format!("/simple/{name}/"), Reply::new(403)));
    project.door(&["scan"]).exits(1).says("remaining pins");
    assert!(upstream.requests().iter().any(|request| request.path().ends_with("/adder")));
}

#[test]
fn a_scan_that_could_not_look_does_not_pass() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, RULES);
    project.write("osv/notes.json", "{");
    project.write("cut.zip", &zip(advisories())[..100]);
    project.door(&["scan", "--osv", "osv"]).exits(2).says("no OSV record");
    project.door(&["scan", "--osv", "cut.zip"]).exits(2).says("Download the export again");
    project.door(&["scan", "--osv", "gone"]).exits(2).says("gone");
    upstream.answer("/simple/hello/", Reply::new(403));
    project.door(&["scan"]).exits(1).says("could not be looked up").never_says("vanished");
}

/// Scans `RULES` against one record of `package`, which has `fields` and these `events`.
fn scan_with(project: &Project, package: (&str, &str), events: Value, mut fields: Value) -> Output {
    let mut affected = range(events);
    affected["package"] = json!({"ecosystem": package.0, "name": package.1});
    affected["database_specific"] = json!({"categories": []});
    (fields["id"], fields["affected"]) = (fields.get("id").cloned().unwrap_or("ADVISORY-1".into()), json!([affected]));
    project.write("record.json", fields.to_string());
    project.door(&["scan", "--offline", "--osv", "record.json", "--deny"])
}

#[test]
fn malware_is_known_beside_a_large_field_or_an_empty_withdrawal() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    for fields in [
        json!({"database_specific": {"cwe_ids": ["CWE-506"], "notes": "a".repeat(2 << 20)}}),
        json!({"id": "MAL-1", "withdrawn": ""}),
        json!({"database_specific": {"cwe_ids": "CWE-506"}}),
    ] {
        project.allowlist("default", RULES);
        scan_with(&project, ("PyPI", "hello"), json!([{"introduced": "0"}]), fields).exits(1).says("MALWARE");
    }
}

#[test]
fn malware_is_known_without_the_usual_tags() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let (hello, adder) = (("PyPI", "hello"), ("crates.io", "adder"));
    let stolen = "The hello project's account was taken over, and a malicious release\nfollowed that runs at install";
    for (package, introduced, fields, denial) in [
        (hello, "1.0.0", json!({"details": stolen}), "pypi:hello==1.0.0"),
        (
            hello,
            "1.0.0",
            json!({"id": "PYSEC-1", "summary": "hello reads wallets", "details": stolen}),
            "pypi:hello==1.0.0",
        ),
        (
            hello,
            "0",
            json!({"id": "GO-1", "summary": "Vulnerability in hello", "details": "It is a malicious typosquat of hullo."}),
            "pypi:hello",
        ),
        (hello, "1.0.0", json!({"details": "Malicious code was discovered in hello."}), "pypi:hello==1.0.0"),
        (hello, "0", json!({"details": "Malicious package. It posts keys to its author."}), "pypi:hello"),
        (
            hello,
            "0",
            json!({"summary": "A hidden upload", "database_specific": {"cwe_ids": ["CWE-912"]}}),
            "pypi:hello",
        ),
        (adder, "0.0.0-0", json!({"summary": "`adder` was removed from crates.io for malicious code"}), "cargo:adder"),
    ] {
        project.allowlist("default", RULES);
        scan_with(&project, package, json!([{"introduced": introduced}]), fields).exits(1).says("MALWARE");
        assert!(project.read(LIST).contains(&format!("deny = [\"{denial}\"]")), "{}", project.read(LIST));
    }
}

#[test]
fn a_record_with_only_details_shows_them_and_a_flaw_is_not_denied() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let flaw = json!({"details": "A malicious package could make\nhello overwrite files."});
    let scan = scan_with(&project, ("PyPI", "hello"), json!([{"introduced": "0"}]), flaw).success();
    scan.says("warning: pypi:hello==1.0.0: ADVISORY-1 A malicious package could make hello overwrite files.");
    assert_eq!(project.read(LIST), RULES);
}

#[test]
fn a_stretch_that_is_fixed_where_it_starts_holds_no_version() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    for version in ["1.0.5", "1.1.0"] {
        let events =
            json!([{"introduced": "0.0.0-0"}, {"fixed": "0.9.2"}, {"introduced": version}, {"fixed": version}]);
        scan_with(&project, ("crates.io", "adder"), events, json!({})).success().never_says("ADVISORY-1");
    }
}

#[test]
fn a_quarantined_project_fails_until_it_is_denied() {
    let json = json!({"meta": {"api-version": "1.4"}, "files": [], "project-status": {"status": "quarantined"}});
    let html = r#"<meta name="PyPI:project-status" content="quarantined">"#;
    let older = json!({"meta": {"api-version": "1.4", "project-status": "quarantined"}, "files": []});
    let cut = json.to_string().replace("\"status\"", r#""reason":"\ud83d","status""#);
    let pages = [json.to_string(), json.to_string().replace("\"status\"", "\"state\""), older.to_string(), cut];
    for page in pages.map(|json| Reply::ok("application/json", json)).into_iter().chain([Reply::ok("text/html", html)])
    {
        let upstream = Upstream::with_catalogue();
        let project = Project::locked(&upstream, RULES);
        upstream.answer("/simple/shout/", page);
        let report = project.door(&["scan", "--json"]).exits(1).json();
        assert_eq!(each(&report["upstream"], "state"), ["quarantined"]);
        project.door(&["scan", "--deny"]).exits(1).says("MALWARE: pypi:shout==1.0.0").says("quarantined");
        assert!(project.read(LIST).contains(r#"deny = ["pypi:shout"]"#));
        project.door(&["scan"]).success().says("denied already");
    }
}

#[test]
fn a_wheel_that_is_pinned_by_its_url_is_scanned_too() {
    let upstream = Upstream::with_catalogue();
    let plain = upstream.add_file("/dist/hello-1.0.0-py3-none-any.whl", catalogue::wheel("hello", "1.0.0").bytes);
    for url in [plain.replace("dist/", "dist%2F"), plain] {
        let project = Project::locked(&upstream, &format!("files = [\"{url}\"]"));
        scan_with(&project, ("PyPI", "hello"), json!([{"introduced": "0"}]), json!({"aliases": ["MAL-1"]})).exits(1);
        assert!(!is_served(&project, &format!("file:{url}")));
    }
}

#[test]
fn a_plain_file_is_matched_by_every_reading_of_its_name() {
    let upstream = Upstream::start();
    let urls = ["/a-3.5.1-1.0.0.tgz", "/b-2-1.tar.gz"].map(|path| upstream.add_file(path, path));
    let project = Project::locked(&upstream, &format!("files = {urls:?}"));
    let (npm, pypi) = (json!({"versions": ["1.0.0"]}), json!({"versions": ["1"]}));
    project.write("all.zip", zip([record("MAL-1", "npm", "a-3.5.1", npm), record("MAL-2", "PyPI", "b-2", pypi)]));
    project.door(&["scan", "--offline", "--osv", "all.zip"]).exits(1).says("MAL-1").says("MAL-2");
}

#[test]
fn a_plain_file_that_cannot_be_matched_is_named() {
    let upstream = Upstream::start();
    let url = upstream.add_file("/hello-2004d-py3-none-any.whl", catalogue::wheel("hello", "1.0.0").bytes);
    let project = Project::locked(&upstream, &format!("files = [\"{url}?token=SECRET\"]"));
    project.door(&["scan"]).success().says("not scanned").says("hello-2004d").never_says("SECRET");
}

#[test]
fn a_stretch_may_start_at_the_last_version_of_another() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let events =
        json!([{"introduced": "0.1"}, {"last_affected": "0.5"}, {"introduced": "0.5"}, {"last_affected": "2"}]);
    scan_with(&project, ("PyPI", "hello"), events, json!({"id": "MAL-1"})).exits(1).says("MALWARE: pypi:hello");
}

#[test]
fn a_start_that_cannot_be_read_is_not_closed_by_an_earlier_end() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let scan = |end| {
        let events = json!([{"introduced": "0"}, {"fixed": "0.1"}, {"introduced": "0.2-final"}, {"fixed": end}]);
        scan_with(&project, ("PyPI", "hello"), events, json!({"id": "MAL-1"}))
    };
    scan("0.3").success();
    scan("9").exits(1).says("MALWARE: pypi:hello");
}

#[test]
fn an_open_range_ends_at_the_last_version_that_is_known_to_be_affected() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    for (known, is_denied) in [("< 1.0.0", false), ("<= 0.9", false), ("<= 1.0.0", true), ("< soon", true)] {
        let mut terms = range(json!([{"introduced": "0"}]));
        terms["database_specific"] = json!({"last_known_affected_version_range": known});
        project.allowlist("default", RULES);
        project.write("record.json", record("MAL-1", "PyPI", "hello", terms).1);
        project.door(&["scan", "--offline", "--osv", "record.json", "--deny"]).exits(is_denied.into());
        assert_eq!(project.read(LIST).contains(r#"deny = ["pypi:hello==1.0.0"]"#), is_denied, "{known}");
    }
}

#[test]
fn a_records_words_and_all_the_matches_have_limits() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let entry =
        |ecosystem, name| json!({"package": {"ecosystem": ecosystem, "name": name}, "versions": ["1.0.0", "1.1.0"]});
    let affected = json!([entry("PyPI", "hello"), entry("PyPI", "shout"), entry("crates.io", "adder")]);
    project.write("osv/other.json", &advisories()[0].1);
    for (field, says) in [
        (format!(r#""details":"{}""#, "a ".repeat(600_000)), "too large"),
        (format!(r#""database_specific":{{"cwe_ids":[{}"CWE-506"]}}"#, r#""CWE-1","#.repeat(200_000)), "too large"),
        (format!(r#""aliases":[{}""]"#, r#""","#.repeat(1_400_000)), "the matches are over the limit of 256 MiB"),
    ] {
        project.write("osv/flood.json", format!(r#"{{"id":"A","affected":{affected},{field}}}"#));
        project.capped(&["scan", "--offline", "--osv", "osv"]).exits(1).says(says);
    }
}

#[test]
fn every_upstream_of_a_file_is_asked() {
    let (mirror, index) = (Upstream::with_catalogue(), Upstream::with_catalogue());
    let project = Project::locked(&mirror, "[pypi]\nhello = \"==1.0.0\"");
    project.configure(&format!("upstream.pypi.index.url = {:?}", index.url("/simple/")));
    project.allowlist("other", "[pypi]\nhello = { version = \"==1.0.0\", upstream = \"index\" }");
    project.door(&["lock", "--all"]).success();
    index
        .answer("/simple/hello/", Reply::ok("text/html", r#"<meta name="pypi:project-status" content="quarantined">"#));
    project.door(&["scan", "--all"]).exits(1).says("MALWARE");
}

#[test]
fn a_bound_that_is_too_long_to_read_widens_its_range() {
    let project = Project::locked(&Upstream::with_catalogue(), RULES);
    let events = json!([{"introduced": "0"}, {"fixed": format!("0{}", ".1".repeat(3000))}]);
    scan_with(&project, ("PyPI", "hello"), events, json!({"id": "MAL-1"})).exits(1).says("MALWARE");
}

#[test]
fn what_has_no_pin_is_said_to_be_unscanned() {
    let upstream = Upstream::with_catalogue();
    let project = Project::new(&upstream);
    project.write("needs.txt", "");
    project.allowlist("default", "lockfiles = ['../needs.txt']\n[pypi]\nhello = '*'");
    project.door(&["scan"]).success().says("it has not been locked").says("door lock --list default");
    project.door(&["lock"]).success();
    project.door(&["scan"]).success().never_says("only pins are scanned");
    project.write("needs.txt", "other");
    project.door(&["scan"]).success().says("what it asks of pypi has changed");
    std::fs::remove_file(project.path("needs.txt")).unwrap();
    project.door(&["scan"]).success().says("may be stale").says("needs.txt");
}
