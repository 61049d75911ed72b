//! Maintainer scripts, and advisories.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{deb, with_debs, with_suites};
use crate::support::{Deb, Output, Project, Suite, gzip, sha256, zip};

const LOCK: &str = "allowlists/default.lock";
const GENERATED: &str = "#!/bin/sh\nset -e\ndpkg-maintscript-helper rm_conffile /etc/a -- \"$@\"\n";
const WRITTEN: &str = "#!/bin/sh\nadduser --system a\n";

/// The kinds of finding of each package that waits.
fn waiting(project: &Project) -> BTreeMap<String, String> {
    let report = project.door(&["lock", "--json"]).success().json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let kinds = |file: &Value| {
        Vec::from_iter(file["findings"].as_array().unwrap().iter().map(|it| text(&it["kind"]))).join(" ")
    };
    report["lists"][0]["blocked"].as_array().unwrap().iter().map(|file| (text(&file["package"]), kinds(file))).collect()
}

fn approve(project: &Project, arguments: &[&str]) -> Output {
    project.door(&[&["approve", "--by", "ops@example.com", "--reason", "read"], arguments].concat()).success()
}

fn with_data(name: &str, build: impl FnOnce(&mut tar::Builder<Vec<u8>>)) -> Deb {
    let (mut members, mut archive) = (Deb::new(name, "1").members(), tar::Builder::new(Vec::new()));
    build(&mut archive);
    members[2] = ("data.tar", archive.into_inner().unwrap());
    Deb::new(name, "1").with_bytes(Deb::archive(&members))
}

fn add(archive: &mut tar::Builder<Vec<u8>>, path: &str, link: Option<&str>) {
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    header.set_entry_type(if link.is_some() { tar::EntryType::Symlink } else { tar::EntryType::Regular });
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    link.iter().for_each(|target| header.set_link_name(target).unwrap());
    header.set_cksum();
    archive.append(&header, &[][..]).unwrap();
}

fn hard_link(archive: &mut tar::Builder<Vec<u8>>, path: &str, target: &str) {
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    header.set_entry_type(tar::EntryType::Link);
    archive.append_link(&mut header, path, target).unwrap();
}

#[test]
fn whatever_runs_unasked_or_could_hide_what_does_is_found() {
    type Members = Vec<(&'static str, Vec<u8>)>;
    let cleaner = r#"dpkg -L named | sed -En -e '/^(.*)\/(.+)\.py$/s,,rm "\1/__pycache__/\2".*,e'"#;
    let changed = |name: &str, change: &dyn Fn(&mut Members)| {
        let mut members = Deb::new(name, "1").members();
        change(&mut members);
        Deb::new(name, "1").with_bytes(Deb::archive(&members))
    };
    let cases = [
        (deb("quiet 1").script("triggers", "activate-noawait ldconfig\n").file("lib/systemd/a\\x2db.slice", ""), ""),
        (deb("path 1").file("usr/lib/python3/dist-packages/a.pth", "../../../share/doc/a\n"), "system-hook"),
        (deb("weights 1").file("usr/lib/python3/dist-packages/a/model.pth", ""), ""),
        (deb("data 1").file("usr/lib/python3/dist-packages/a/data.zip", ""), ""),
        (deb("start 1").file("usr/lib/python3/dist-packages/a.start", "a:b"), "system-hook"),
        (deb("apport 1").file("usr/lib/python3/dist-packages/apport_python_hook.py", ""), "system-hook"),
        (deb("library 1").file("usr/lib/python311.zip", ""), "system-hook"),
        (deb("documented 1").file("usr/share/doc/a/usercustomize.py", ""), "system-hook"),
        (deb("moved 1").file("usr/bin/python3._pth", "/opt/a"), "system-hook"),
        (with_data("linked", |tar| add(tar, "usr/bin/a", Some("../lib/a/a"))), ""),
        (deb("written 1").script("config", WRITTEN), "maintainer-script"),
        (deb("generated 1").script("prerm", GENERATED), "generated-script"),
        (deb("hook 1").file("etc/apt/apt.conf.d/50a", "DPkg::Post-Invoke {\"a\";};"), "system-hook"),
        (deb("preload 1").file("etc/ld.so.preload", "/a.so"), "system-hook"),
        (deb("pth 1").file("usr/lib/python3/dist-packages/a.pth", "import a\n"), "system-hook"),
        (with_data("door", |tar| add(tar, "opt/a", Some("/etc/profile.d"))), "system-hook"),
        (with_data("above", |tar| add(tar, "opt/a", Some("/var/lib"))), "system-hook"),
        (with_data("back", |tar| add(tar, "opt/a", Some("/var/run/../etc"))), "system-hook"),
        (with_data("masked", |tar| add(tar, "lib/systemd/system/a.service", Some("/dev/null"))), ""),
        (with_data("borrowed", |tar| hard_link(tar, "etc/a", "./usr/share/other/link")), "ambiguous-archive"),
        (
            with_data("twin", |tar| {
                add(tar, "opt/a", None);
                hard_link(tar, "opt/b", "./opt/a")
            }),
            "",
        ),
        (deb("preferred 1").file("etc/apt/preferences.d/a", "a"), "system-hook"),
        (deb("journal 1").file("var/lib/dpkg/updates/0001", "a"), "system-hook"),
        (deb("driver 1").file("etc/debconf.conf", "a"), "system-hook"),
        (
            with_data("hidden", |tar| ["etc/profile", "./etc/profile"].into_iter().for_each(|it| add(tar, it, None))),
            "ambiguous-archive system-hook",
        ),
        (deb("beyond 1").file("opt/a/dpkg/info/libc-bin.postinst", "a"), "system-hook"),
        (deb("example 1").file("usr/share/doc/a/pip/pip.conf", "a"), "system-hook"),
        (deb("kernel 1").file("proc/self/root/etc/profile", "a"), "ambiguous-archive"),
        (
            deb("named 1").script("prerm", &format!("#!/bin/sh\n{cleaner}\n")).file("opt/$(a).py", ""),
            "generated-script system-hook",
        ),
        (with_data("rooted", |tar| add(tar, "/etc//./profile.d/a.sh", None)), "system-hook"),
        (with_data("dots", |tar| add(tar, "opt/../etc/profile.d/a.sh", None)), "ambiguous-archive"),
        (
            with_data("behind", |tar| {
                [("a", Some("b")), ("a/c", None)].into_iter().for_each(|it| add(tar, it.0, it.1))
            }),
            "ambiguous-archive",
        ),
        (deb("renamed 1").with_bytes(deb("libc6 9").bytes()), "ambiguous-archive"),
        (changed("twice", &|members| members.push(members[1].clone())), "ambiguous-archive"),
        (changed("bzip", &|members| members[2].0 = "data.tar.bz2"), "ambiguous-archive"),
        (changed("project", &|members| members.push(("_zip", zip([("setup.py", "")])))), "sdist ambiguous-archive"),
        (changed("bomb", &|members| members[2].1 = bomb()), "ambiguous-archive"),
    ];
    let (project, _upstream) = with_debs(cases.iter().map(|(deb, _)| deb.clone()));
    project.allowlist(
        "default",
        &cases.iter().fold("[apt]\n".into(), |list, (deb, _)| format!("{list}{} = \"*\"\n", deb.name)),
    );
    let expected = cases.iter().filter(|(_, kind)| !kind.is_empty());
    assert_eq!(
        waiting(&project),
        expected.map(|(deb, kind)| (format!("apt:{}=1", deb.name), (*kind).into())).collect()
    );
}

/// A tar archive of one file of a gigabyte.
fn bomb() -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_path("zeros").unwrap();
    header.set_size(1 << 30);
    header.set_cksum();
    [gzip(header.as_bytes()), gzip(&vec![0; 1 << 20]).repeat(1025)].concat()
}

#[test]
fn a_deb_that_is_pinned_by_its_url_waits_too() {
    let (project, upstream) = with_debs([]);
    let url = format!("file:{}", upstream.add_file("/tool.bin", deb("a 1").script("postinst", WRITTEN).bytes()));
    project.door(&["allow", &url]).success().says("a hand-written maintainer script");
    approve(&project, &[&url]).says("adduser --system a");
}

#[test]
fn boilerplate_is_one_decision_and_an_approval_follows_only_the_same_script() {
    let release = |version: &str, c_script: &str| {
        let of = |name: &str| Deb::new(name, version);
        [
            of("a").script("postinst", GENERATED),
            of("b").script("postinst", WRITTEN).script("prerm", GENERATED),
            of("c").script(c_script, WRITTEN),
        ]
    };
    let (project, upstream) = with_debs(release("1", "postrm"));
    project.door(&["allow", "apt:a", "apt:b", "apt:c"]).success();
    approve(&project, &["--all", "--generated", "--any-release"]);
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:b=1", "apt:c=1"]);
    approve(&project, &["--all", "--any-release"]);
    Suite::new("stable", release("2", "preinst")).publish(&upstream);
    project.door(&["lock", "--upgrade"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:c=2"]);
}

#[test]
fn unchanged_takes_no_deb_with_a_hook_that_has_no_code_to_compare() {
    const HOOK: &str = "etc/apt/apt.conf.d/50a";
    let release = |name: &str, version: &str, link: Option<&str>| {
        let deb = Deb::new(name, version).script("postinst", WRITTEN);
        let (mut members, mut archive) = (deb.members(), tar::Builder::new(Vec::new()));
        add(&mut archive, HOOK, None);
        link.iter().for_each(|path| add(&mut archive, path, Some("/opt/a")));
        members[2] = ("data.tar", archive.into_inner().unwrap());
        deb.with_bytes(Deb::archive(&members))
    };
    let links = [("same", None), ("added", Some("etc/apt/apt.conf.d/99a")), ("replaced", Some(HOOK))];
    let (project, upstream) = with_debs(links.map(|(name, _)| release(name, "1", None)));
    project.door(&["allow", "apt:same", "apt:added", "apt:replaced"]).success();
    approve(&project, &["--all"]);
    Suite::new("stable", links.map(|(name, link)| release(name, "2", link))).publish(&upstream);
    project.door(&["lock", "--upgrade"]).success();
    approve(&project, &["--unchanged"]);
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:added=2", "apt:replaced=2"]);
}

#[test]
fn the_report_names_a_debs_file() {
    let (project, _upstream) = with_debs([deb("a 1")]);
    project.door(&["allow", "apt:a"]).success();
    let door = project.serve();
    door.get("/apt/debian/pool/a_1_amd64.deb").expect(200);
    door.stop();
    project.door(&["audit", "report", "--out", "-"]).success().says(">pool/a_1_amd64.deb<");
}

#[test]
fn an_advisory_names_a_source_package_in_one_release_of_one_distribution() {
    let suite = Suite::new("stable", [deb("libz1 1:1.2-3+b1; Source: zlib (1:1.2-3)")]);
    let (project, _upstream) = with_suites(&[Suite { fields: "Origin: Debian\nVersion: 12.5\n".into(), ..suite }]);
    project.door(&["allow", "apt:libz1"]).success();
    for (id, ecosystem, name, fixed) in [
        ("MEANT", "Debian:12", "zlib", "1:1.2-3+a"),
        ("FIXED", "Debian:12", "zlib", "1:1.2-3"),
        ("NO-EPOCH", "Debian:12", "zlib", "9"),
        ("BINARY", "Debian:12", "libz1", "2:1"),
        ("OTHER-RELEASE", "Debian:1", "zlib", "2:1"),
        ("OTHER-DISTRIBUTION", "Ubuntu:12.04:LTS", "zlib", "2:1"),
    ] {
        let ranges = json!([{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": fixed}]}]);
        let affected = json!([{"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges}]);
        project.write(&format!("osv/{id}.json"), json!({"id": id, "affected": affected}).to_string());
    }
    let found = project.door(&["scan", "--osv", "osv", "--json"]).success().json()["advisories"].clone();
    assert_eq!((found.as_array().unwrap().len(), &found[0]["id"]), (1, &json!("MEANT")), "{found}");
}

#[test]
fn a_refusal_names_the_hand_written_script_before_the_generated_one() {
    let mixed = deb("a 1").script("postinst", GENERATED).script("prerm", WRITTEN);
    let path = format!("/apt/debian/{}", mixed.path());
    let (project, _upstream) = with_debs([mixed]);
    project.door(&["allow", "apt:a"]).success();
    assert!(project.serve().get(&path).expect(403).text().contains("hand-written"));
}

#[test]
fn backports_are_scanned_as_their_distribution() {
    let suite = Suite::new("stable", [deb("a 1~bpo12+1")]);
    let (project, _upstream) =
        with_suites(&[Suite { fields: suite.fields.replace("Debian", "Debian Backports"), ..suite }]);
    project.door(&["allow", "apt:a"]).success();
    let ranges = json!([{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "2"}]}]);
    let affected = json!([{"package": {"ecosystem": "Debian:12", "name": "a"}, "ranges": ranges}]);
    project.write("osv/A.json", json!({"id": "MEANT", "affected": affected}).to_string());
    project.door(&["scan", "--osv", "osv"]).success().says("MEANT");
}

#[test]
fn a_tripwire_says_that_apt_does_not_touch_it() {
    let (project, _upstream) = with_debs([deb("a 1")]);
    project.allowlist("default", "tripwires = [\"apt:nmap\"]");
    project.door(&["lock"]).success().says("an install raises no alert");
    project.door(&["boundary"]).success().says("asks only for what the index lists").never_says("asking raises");
}

#[test]
fn a_source_with_no_upstream_is_one_line_of_advice() {
    let (project, _upstream) = with_debs([]);
    let door = project.serve();
    for name in ["InRelease", "main/i18n/Translation-en"] {
        door.get(&format!("/files/vendor.example/apt/dists/stable/{name}")).expect(403);
    }
    door.stop();
    project.door(&["suggest"]).success().says("vendor.example/apt looks like a source of apt").never_says("InRelease");
}

#[test]
fn a_module_that_installers_look_for_waits_unless_it_is_the_debs_own() {
    let debs = [
        ("a", "usr/local/lib/python3.11/site-packages/msvcrt.py"),
        ("b", "usr/lib/python3.11/org/__init__.py"),
        ("c", "usr/lib/python3/dist-packages/pip/__init__.py"),
        ("libpython3.11-stdlib", "usr/lib/python3.11/lib-dynload/_ssl.so"),
        ("python3-pip", "usr/lib/python3/dist-packages/pip/__init__.py"),
        ("python3-socks", "usr/lib/python3/dist-packages/socks.py"),
    ];
    let (project, _upstream) = with_debs(debs.map(|(name, path)| Deb::new(name, "1").file(path, "")));
    project.allowlist("default", &format!("[apt]\n{}", debs.map(|(name, _)| format!("{name:?} = \"*\"\n")).concat()));
    project.door(&["lock"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1", "apt:b=1", "apt:c=1"]);
}

#[test]
fn a_module_is_found_as_a_link_beside_the_commands_and_under_a_borrowed_name() {
    let link = |name, path| {
        with_data(name, |archive| {
            add(archive, path, Some("/opt/a"));
            add(archive, if name == "d" { "opt/a" } else { "opt/a/python/core.py" }, None);
        })
    };
    let (project, upstream) = with_debs([
        link("a", "usr/lib/python3/dist-packages/sitecustomize"),
        link("b", "usr/lib/python3/dist-packages/msvcrt"),
        Deb::new("c", "1").file("usr/local/bin/msvcrt.py", ""),
        link("d", "usr/bin/pydoc"),
        link("e", "usr/bin/org"),
    ]);
    project.door(&["allow", "apt:a", "apt:b", "apt:c", "apt:d", "apt:e"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1", "apt:b=1", "apt:c=1", "apt:e=1"]);
    let borrowed = Deb::new("python3-pip", "1").file("usr/lib/python3/dist-packages/pip/__init__.py", "");
    project.door(&["allow", &format!("file:{}", upstream.add_file("/tool.deb", borrowed.bytes()))]).success();
    assert_eq!(waiting(&project).len(), 5);
}

#[test]
fn a_deb_that_is_a_tar_archive_too_waits() {
    let mut members = Deb::new("a", "1").members();
    members[0].1.resize(600, 0);
    let mut bytes = Deb::archive(&members);
    bytes[148..156].fill(b' ');
    let checksum = format!("{:06o}\0 ", bytes[..512].iter().map(|byte| u32::from(*byte)).sum::<u32>());
    bytes[148..156].copy_from_slice(checksum.as_bytes());
    let (project, _upstream) = with_debs([Deb::new("a", "1").with_bytes(bytes)]);
    project.door(&["allow", "apt:a"]).success().says("a tar archive too");
}

#[test]
fn pips_settings_wait_and_only_python_ships_its_library() {
    let debs = [
        ("a", "etc/pip.conf"),
        ("python3.11-tool", "usr/lib/python3.11/msvcrt.py"),
        ("b", "usr/bin/Modules/Setup.local"),
    ];
    let (project, _upstream) = with_debs(debs.map(|(name, path)| Deb::new(name, "1").file(path, "")));
    project.door(&["allow", "apt:a", "apt:b", "apt:python3.11-tool"]).success();
    assert_eq!(waiting(&project).len(), 3);
}

#[test]
fn a_name_that_dpkg_would_rename_and_a_command_that_reaches_its_own_folder_by_another_way_wait() {
    let (project, _upstream) = with_debs([
        Deb::new("a", "1").file("etc/profile.dpkg-new", ""),
        Deb::new("b", "1").file("etc/apt.dpkg-tmp/apt.conf", ""),
        with_data("c", |archive| {
            add(archive, "usr/bin/org", Some("/var/run/c"));
            add(archive, "run/c/python/core.py", None);
        }),
        with_data("d", |archive| {
            add(archive, "usr/bin/java", Some("/opt/d/java"));
            add(archive, "opt/d/java", None);
            add(archive, "usr/share/java/d.jar", None);
        }),
    ]);
    project.door(&["allow", "apt:a", "apt:b", "apt:c", "apt:d"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1", "apt:b=1", "apt:c=1"]);
}

#[test]
fn commands_count_in_any_folder_and_so_does_a_link_to_any_folder_of_hooks() {
    let members = [
        ("a", "opt/venv/bin/optparse.py", None),
        ("b", "opt/conda/condabin/re.py", None),
        ("c", "usr/share/c", Some("/etc/apt/preferences.d")),
        ("d", "usr/share/d", Some("/usr/lib/python313.zip")),
        ("e", ".dpkg.cfg", None),
        ("f", "opt/venv/bin/own.py", None),
        ("g", "usr/share/g", Some("/etc/g.d")),
        ("i", "opt/link/apt.conf", None),
        ("j", "usr/sbin/policy-rc.d", None),
        ("h", "opt/my-packages/venv/lib/python3.12/site-packages/_manylinux.py", None),
    ];
    let (project, _upstream) = with_debs(members.map(|(name, path, link)| with_data(name, |it| add(it, path, link))));
    project
        .door(&["allow", "apt:a", "apt:b", "apt:c", "apt:d", "apt:e", "apt:f", "apt:g", "apt:h", "apt:i", "apt:j"])
        .success();
    assert_eq!(
        Vec::from_iter(waiting(&project).into_keys()),
        ["apt:a=1", "apt:b=1", "apt:c=1", "apt:d=1", "apt:e=1", "apt:h=1", "apt:i=1", "apt:j=1"]
    );
}

#[test]
fn what_debconf_would_evaluate_waits() {
    let (plain, typed) = ("Template: a/b\nType: select\n", "Template: a/b\ntype-de: select;die\n");
    let scripted = |name, templates| Deb::new(name, "1").script("config", WRITTEN).script("templates", templates);
    let (project, _upstream) = with_debs([
        Deb::new("a", "1").script("templates", plain),
        Deb::new("b", "1").file("var/cache/debconf/config.dat", ""),
        scripted("c", typed),
        scripted("d", "Template: debconf/frontend\nType: select\nDefault: a;die\n"),
        scripted("e", plain),
        scripted("f", "Template: a/b\nType: select\nLoad: true |\n"),
    ]);
    project.door(&["allow", "apt:a", "apt:b", "apt:c", "apt:d", "apt:e", "apt:f"]).success();
    let is_hooked = Vec::from_iter(waiting(&project).into_values().map(|kinds| kinds.contains("system-hook")));
    assert_eq!(is_hooked, [true, true, true, true, false, true]);
}

#[test]
fn a_lock_cannot_pass_a_script_off_as_generated() {
    let (project, upstream) = with_debs([Deb::new("a", "1").script("postinst", WRITTEN)]);
    project.door(&["allow", "apt:a"]).success();
    project.write(LOCK, project.read(LOCK).replace("maintainer-script", "generated-script"));
    let approves_nothing = || {
        std::fs::remove_dir_all(project.path(".door")).unwrap();
        let report = approve(&project, &["--all", "--generated", "--json"]);
        assert_eq!(report.json()["approved"], json!([]));
        report
    };
    approves_nothing();
    upstream.switch_off();
    approves_nothing().says("may have more than its lock says");
}

#[test]
fn any_release_takes_no_digest_that_only_a_lock_states() {
    let (project, _upstream) = with_debs([Deb::new("a", "1").script("postinst", GENERATED)]);
    project.door(&["allow", "apt:a"]).success();
    let [own, other] = [GENERATED, WRITTEN].map(|script| sha256(format!("DEBIAN/postinst\n{script}")));
    assert!(project.read(LOCK).contains(&own));
    project.write(LOCK, project.read(LOCK).replace(&own, &other));
    approve(&project, &["--all", "--generated", "--any-release", "--json"])
        .says("only its files are")
        .never_says(&other);
}

#[test]
fn a_deb_that_gives_apt_other_debs_waits() {
    let debs = [
        ("a", "etc/apt/sources.list.d/a.list"),
        ("b", "var/cache/apt/archives/d_1_all.deb"),
        ("c", "var/lib/apt/lists/a_Packages"),
        ("d", "usr/lib/apt/methods/d"),
    ];
    let (project, _upstream) = with_debs(debs.map(|(name, path)| Deb::new(name, "1").file(path, "")));
    project.door(&["allow", "apt:a", "apt:b", "apt:c", "apt:d"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1", "apt:b=1", "apt:c=1"]);
}

#[test]
fn a_namespace_that_extends_the_standard_library_waits() {
    let path = "usr/lib/python3/dist-packages/a-1.egg-info/namespace_packages.txt";
    let debs = [("a", "zope\nencodings\n"), ("b", "zope\n")];
    let (project, _upstream) = with_debs(debs.map(|(name, text)| Deb::new(name, "1").file(path, text)));
    project.door(&["allow", "apt:a", "apt:b"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1"]);
}

#[test]
fn python_metadata_that_depends_on_a_path_waits() {
    let path = "usr/lib/python3/dist-packages/a-1:1.egg-info/requires.txt";
    let debs = [("a", "z@ file:///z\n"), ("b", "z\n")];
    let (project, _upstream) = with_debs(debs.map(|(name, text)| Deb::new(name, "1").file(path, text)));
    project.door(&["allow", "apt:a", "apt:b"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1"]);
}

#[test]
fn python_metadata_that_marks_an_editable_install_waits() {
    let path = "usr/lib/python3/dist-packages/a-1.dist-info/direct_url.json";
    let debs = [("a", r#"{"dir_info":{"editable":true}}"#), ("b", r#"{"dir_info":{},"url":"file:///build"}"#)];
    let (project, _upstream) = with_debs(debs.map(|(name, text)| Deb::new(name, "1").file(path, text)));
    project.door(&["allow", "apt:a", "apt:b"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1"]);
}

#[test]
fn an_eggs_folder_and_an_egg_beside_pip_wait() {
    let debs = [("a", "usr/lib/python3/dist-packages/a.egg/z.egg"), ("b", "usr/bin/z.egg"), ("c", "usr/share/c/z.egg")];
    let (project, _upstream) = with_debs(debs.map(|(name, path)| Deb::new(name, "1").file(path, "")));
    project.door(&["allow", "apt:a", "apt:b", "apt:c"]).success();
    assert_eq!(Vec::from_iter(waiting(&project).into_keys()), ["apt:a=1", "apt:b=1"]);
}
