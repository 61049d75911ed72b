//! Scripts that are not where, or what, they seem.

use std::io::Write;

use super::{channel, pinned};
use crate::support::{Build, Channel, Project, Upstream, sha256, tar, tar_gz};

const HOOK: &str = "bin/.tool-post-link.sh";

/// Approves the first release, moves to the others, and gives the files that `--unchanged` leaves waiting.
fn left_by_unchanged(first: Build, later: &[Build], rule: &str) -> Vec<String> {
    let (upstream, project) = channel(&[first]);
    project.door(&["allow", "conda:tool"]).success();
    project.door(&["approve", "--all", "--reason", "read", "--by", "ops"]).success();
    Channel::at(&upstream, "main").publish(later);
    let list = project.read("allowlists/default.toml");
    let old = list.lines().find(|line| line.starts_with("tool")).unwrap();
    project.allowlist("default", &list.replace(old, &format!("tool = {rule}")));
    project.door(&["lock"]).success();
    assert_eq!(pinned(&project).matches("tool-2").count(), later.len());
    let report = project.door(&["approve", "--unchanged", "--by", "ops", "--json"]).success().json();
    report["pending"].as_array().unwrap().iter().map(|file| file["file"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn unchanged_compares_every_build_of_a_release() {
    let build = |version, build, script| Build::new("tool", version).with("build", build).file(HOOK, script);
    let later = [build("2", "a", "true"), build("2", "b", "other")];
    assert_eq!(
        left_by_unchanged(build("1", "a", "true"), &later, r#"["2=a", "2=b"]"#),
        ["main/linux-64/tool-2-b.conda"]
    );
}

#[test]
fn unchanged_takes_no_hook_that_is_a_link() {
    let build = |version| Build::new("tool", version).file("share/run.sh", version).link(HOOK, "../share/run.sh");
    assert_eq!(left_by_unchanged(build("1"), &[build("2")], r#""2""#).len(), 1);
}

#[test]
fn a_package_that_is_an_sdist_waits() {
    let mut packed = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    packed.write_all(&tar([("tool-1/pyproject.toml", "")])).unwrap();
    let (_upstream, project) = with_bzip2_file(&packed.finish().unwrap());
    project.door(&["allow", "conda:tool"]).success().says("no info/index.json");
}

#[test]
fn a_package_that_ends_with_another_waits() {
    let (plain, hooked) = (Build::new("tool", "1").as_bzip2(), Build::new("tool", "1").file(HOOK, "true"));
    let (_upstream, project) = with_bzip2_file(&[plain.bytes(), hooked.bytes()].concat());
    project.door(&["allow", "conda:tool"]).success().says("ends with a ZIP");
}

fn with_bzip2_file(bytes: &[u8]) -> (Upstream, Project) {
    let build = Build::new("tool", "1").as_bzip2();
    let (upstream, project) = channel(std::slice::from_ref(&build));
    let main = Channel::at(&upstream, "main");
    upstream.add_file(
        &format!("{}/{}", main.url().replace(&upstream.url(""), "").trim_end_matches('/'), build.path()),
        bytes,
    );
    main.edit("linux-64", |page| {
        let record = page["packages"]["tool-1-0.tar.bz2"].as_object_mut().unwrap();
        record.remove("md5");
        record.extend([("sha256".into(), sha256(bytes).into()), ("size".into(), bytes.len().into())]);
    });
    (upstream, project)
}

#[test]
fn a_plain_file_that_is_named_as_a_package_waits_however_it_is_packed() {
    let upstream = Upstream::start();
    let gzipped = tar_gz([("info/index.json", "{}"), (HOOK, "true")]);
    let files = [("/a-1-0.tar.bz2", gzipped.clone()), ("/b-1-0.conda", gzipped), ("/c-1-0.tar.bz2", b"070701".into())];
    let urls = files.map(|(path, bytes)| upstream.add_file(path, bytes));
    let report = Project::locked(&upstream, &format!("files = {urls:?}")).door(&["lock", "--json"]).success().json();
    assert_eq!(report["lists"][0]["blocked"].as_array().unwrap().len(), 3);
}

#[test]
fn modules_as_links_or_beside_the_commands_and_odd_placeholders_wait() {
    let listing = |placeholder| format!(r#"{{"paths": [{{"_path": "a", "prefix_placeholder": "{placeholder}"}}]}}"#);
    let builds = [
        Build::new("a", "1").link("lib/python3.12/site-packages/msvcrt", "../../../share/a"),
        Build::new("b", "1").file("bin/msvcrt.py", ""),
        Build::new("c", "1").file("info/paths.json", &listing("#HERE")),
        Build::new("d", "1").file("info/has_prefix", "#HERE text a"),
        Build::new("e", "1")
            .file("info/paths.json", &listing("/opt/placehold"))
            .file("info/has_prefix", "/opt/a text a\nb"),
    ];
    let (_upstream, project) = channel(&builds);
    project.door(&["allow", "conda:a", "conda:b", "conda:c", "conda:d", "conda:e"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["conda:a=1", "conda:b=1", "conda:c=1", "conda:d=1"]);
}

#[test]
fn bytes_that_were_approved_in_one_language_are_not_in_another() {
    let build = |version, path| Build::new("tool", version).file(path, "REM; run");
    let (upstream, project) = channel(&[build("1", "etc/conda/deactivate.d/tool.bat")]);
    project.door(&["allow", "conda:tool"]).success();
    project.door(&["approve", "--all", "--any-release", "--reason", "read", "--by", "ops"]).success();
    Channel::at(&upstream, "main").publish(&[build("2", HOOK)]);
    project.door(&["allow", "conda:tool=2"]).success().says("Blocked until approved");
}

#[test]
fn unchanged_takes_no_link_in_a_plain_file_either() {
    let upstream = Upstream::start();
    let publish = |version| {
        let build = Build::new("tool", "1").file("share/run.sh", version).link(HOOK, "../share/run.sh");
        upstream.add_file("/tool-1-0.conda", build.bytes())
    };
    let project = Project::locked(&upstream, &format!("files = [{:?}]", publish("1")));
    project.door(&["approve", "--all", "--reason", "read", "--by", "ops"]).success();
    publish("2");
    project.door(&["lock", "--upgrade"]).success();
    let report = project.door(&["approve", "--unchanged", "--by", "ops", "--json"]).success().json();
    assert_eq!(report["pending"].as_array().unwrap().len(), 1);
}

#[test]
fn a_module_that_a_client_puts_in_place_waits_and_a_projects_own_does_not() {
    let entry_point = |name| format!(r#"{{"noarch": {{"entry_points": ["{name} = a:main"]}}}}"#);
    let builds = [
        Build::new("a", "1").file("info/paths.json", r#"{"paths": [{"_path": "site-packages//opt/a"}]}"#),
        Build::new("b", "1").file("info/link.json", &entry_point("msvcrt.py")),
        Build::new("c", "1").link("bin", "share/c"),
        Build::new("f", "1").file("info/link.json", r#"{"noarch": ["python", ["optparse.py = a:main"]]}"#),
        Build::new("e", "1").link("bin/org", "../share/e").file("share/e/python/core.py", ""),
        Build::new("d", "1").file("bin/lib/python3.12/os.py", ""),
        Build::new("brotli-python", "1")
            .file("site-packages/brotli.py", "")
            .file("info/link.json", &entry_point("tool")),
    ];
    let (_upstream, project) = channel(&builds);
    project
        .door(&["allow", "conda:a", "conda:b", "conda:c", "conda:d", "conda:e", "conda:f", "conda:brotli-python"])
        .success();
    assert_eq!(
        Vec::from_iter(project.waiting().into_keys()),
        ["conda:a=1", "conda:b=1", "conda:c=1", "conda:d=1", "conda:e=1", "conda:f=1"]
    );
}

#[test]
fn no_record_moves_site_packages_among_the_hooks() {
    let python = Build::new("python", "3.13").with("python_site_packages_path", "lib/python3.13t/site-packages");
    let (_upstream, project) = channel(&[python]);
    project.door(&["allow", "conda:python"]).success();
    let page = || project.serve().get("/conda/main/linux-64/repodata.json").expect(200).text();
    assert!(page().contains("python3.13t"));
    let lock = project.read("allowlists/default.lock");
    project.write("allowlists/default.lock", lock.replace("lib/python3.13t/site-packages", "etc/conda/activate.d"));
    assert!(!page().contains("activate.d"));
}

#[test]
fn every_spelling_of_a_landmark_or_an_entry_point_waits_and_a_linked_command_does_not() {
    let builds = [
        Build::new("a", "1").file("python-scripts/lib/python3.12/os.py", ""),
        Build::new("b", "1").file("bin/Modules/Setup.local", ""),
        Build::new("c", "1").file("info/package_metadata.json", r#"{"noarch": {"entry_points": ["msvcrt.py = a:b"]}}"#),
        Build::new("d", "1").link("bin/java", "../lib/jvm/bin/java"),
    ];
    let (_upstream, project) = channel(&builds);
    project.door(&["allow", "conda:a", "conda:b", "conda:c", "conda:d"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["conda:a=1", "conda:b=1", "conda:c=1"]);
}

#[test]
fn a_module_waits_wherever_conda_would_import_it() {
    let cases = [
        (true, Build::new("a", "1").link("compileall", "share/a").file("share/a/__init__.py", "")),
        (true, Build::new("b", "1").file("org/python/core.py", "")),
        (
            true,
            Build::new("c", "1").link("bin/optparse", "c").file("python-scripts/c/__init__.py", "").file("bin/C", ""),
        ),
        (true, Build::new("d", "1").file("condabin/argparse.py", "")),
        (true, Build::new("e", "1").file("site-packages/e-1.dist-info/entry_points.txt", "[conda[]\ne = e\n")),
        (true, Build::new("f", "1").file("bin/backports.pkg", "/opt/f")),
        (false, Build::new("g", "1").link("share/E", "a").file("share/e", "")),
        (false, Build::new("h", "1").link("man", "share/man")),
    ];
    let (_upstream, project) = channel(&cases.each_ref().map(|(_, build)| build.clone()));
    let names = "abcdefgh".chars().map(|name| format!("{name} = \"*\"\n"));
    project.allowlist("default", &format!("[conda]\n{}", String::from_iter(names)));
    project.door(&["lock"]).success();
    let waiting = project.waiting();
    let waits = Vec::from_iter("abcdefgh".chars().map(|name| waiting.contains_key(&format!("conda:{name}=1"))));
    assert_eq!(waits, cases.map(|(waits, _)| waits));
}

#[test]
fn unchanged_takes_no_script_that_is_split_over_two_members() {
    let split = Build::new("tool", "2").file(HOOK, "# ").file(HOOK, "run");
    assert_eq!(left_by_unchanged(Build::new("tool", "1").file(HOOK, "# run"), &[split], r#""2""#).len(), 1);
}

#[test]
fn a_file_that_is_written_through_a_link_of_its_name_waits() {
    let (_upstream, project) = channel(&[Build::new("a", "1").link("share/a", "b").file("share/a", "import a")]);
    project.door(&["allow", "conda:a"]).success().says("through a link of its name");
}

#[test]
fn what_a_client_would_write_or_read_elsewhere_than_it_seems_waits() {
    let builds = [
        Build::new("a", "1").link("info/repodata_record.json", "../site-packages/a.pth"),
        Build::new("b", "1").file("site-packages/b.pth", "#!/opt/placehold/python /../b/"),
        Build::new("c", "1").link("info/licenses/COPYING", "LICENSE").file("site-packages/c.pth", "# nothing"),
    ];
    let (upstream, project) = channel(&builds);
    project.door(&["allow", "conda:a", "conda:b", "conda:c"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["conda:a=1", "conda:b=1"]);
    let url = upstream.add_file("/d-1-0.conda", Build::new("d", "1").link("info", "meta").bytes());
    project.door(&["allow", &format!("file:{url}")]).success().says("their records through this link");
}

#[test]
fn a_link_counts_where_a_noarch_packages_files_and_commands_land() {
    let entry_point = r#"{"noarch": {"entry_points": ["c = a:main"]}}"#;
    let builds = [
        Build::new("a", "1").link("bin/x", "../share/a").file("python-scripts/x/a.txt", ""),
        Build::new("b", "1").link("lib/python3.12/site-packages/b", "../../../share/b").file("site-packages/b/x", ""),
        Build::new("c", "1").link("bin/c", "../share/c").file("info/link.json", entry_point),
        Build::new("d", "1").link("bin/d", "../share/d").file("python-scripts/d", ""),
        Build::new("e", "1").link("bin/e", "../site-packages/e.pth"),
        Build::new("f", "1").link("bin/f", "c").file("python-scripts/c", "").file("info/link.json", entry_point),
    ];
    let (_upstream, project) = channel(&builds);
    project.door(&["allow", "conda:a", "conda:b", "conda:c", "conda:d", "conda:e", "conda:f"]).success();
    let expected = ["a", "b", "c", "d", "e"].map(|name| format!("conda:{name}=1"));
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), expected);
}

#[test]
fn entry_points_of_another_shape_and_links_that_repeat_or_turn_back_wait() {
    let entry_points = |shape| format!(r#"{{"noarch": {{"entry_points": {shape}}}}}"#);
    let twice = r#"{"paths": [{"_path": "bin/x"}, {"_path": "python-scripts/x"}]}"#;
    let builds = [
        Build::new("a", "1").file("info/link.json", &entry_points(r#""optparse.py = a:main""#)),
        Build::new("b", "1").link("bin/x", "y").link("python-scripts/x", "y"),
        Build::new("c", "1").link("bin/x", "y").file("info/paths.json", twice),
        Build::new("d", "1").link("bin/x", "../share/d/../x"),
        Build::new("e", "1").file("info/link.json", &entry_points("null")).file("info/paths.json", twice),
    ];
    let (_upstream, project) = channel(&builds);
    project.door(&["allow", "conda:a", "conda:b", "conda:c", "conda:d", "conda:e"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["conda:a=1", "conda:b=1", "conda:c=1", "conda:d=1"]);
}

#[test]
fn a_namespace_that_extends_the_standard_library_waits() {
    let path = "site-packages/a-1.dist-info/namespace_packages.txt";
    let (_upstream, project) = channel(&[
        Build::new("a", "1").file(path, "encodings"),
        Build::new("b", "1").link(path, "b.txt"),
        Build::new("c", "1").file(path, "google\ngoogle.cloud"),
    ]);
    project.door(&["allow", "conda:a", "conda:b", "conda:c"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["conda:a=1", "conda:b=1"]);
}

#[test]
fn python_metadata_that_depends_on_a_path_waits() {
    let path = "site-packages/a-1.dist-info/METADATA";
    let (_upstream, project) = channel(&[
        Build::new("a", "1").file(path, "Requires-Dist: z @ file:///z"),
        Build::new("b", "1").link(path, "b.txt"),
        Build::new("c", "1").file(path, "Author-email: c@c.example\nRequires-Dist: z"),
    ]);
    project.door(&["allow", "conda:a", "conda:b", "conda:c"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["conda:a=1", "conda:b=1"]);
}

#[test]
fn what_lets_pixi_build_a_source_waits() {
    let (_upstream, project) = channel(&[Build::new("pixi-build-api-version", "4")]);
    project.door(&["allow", "conda:pixi-build-api-version"]).success();
    assert_eq!(Vec::from_iter(project.waiting().into_keys()), ["conda:pixi-build-api-version=4"]);
}
