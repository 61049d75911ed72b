//! The indexes that sandboxes get.

use super::{LOCK, deb, with_debs, with_suites};
use crate::support::{Client, SigningKey, Suite, sha256};

const RELEASE: &str = "/apt/debian/dists/stable/Release";
const PACKAGES: &str = "/apt/debian/dists/stable/main/binary-amd64/Packages";

/// Logs hold the digests of pages, so this text must never change.
#[test]
fn pages_list_only_the_pins_and_stay_as_they_are() {
    let listed =
        deb("a 1:1+b~1; Phased-Update-Percentage: 10; Priority: optional; Description: short\n long; Depends: b,\n c");
    let (project, _upstream) = with_debs([listed.clone(), deb("unlisted 1")]);
    project.door(&["allow", "apt:a", "--no-dependencies"]).success();
    let (door, bytes) = (project.serve(), listed.bytes());
    let packages = format!(
        "Package: a\nVersion: 1:1+b~1\nArchitecture: amd64\nPriority: optional\nDepends: b, c\nDescription: short\n\
         Filename: pool/a_1+b~1_amd64.deb\nSize: {}\nSHA256: {}\n\n",
        bytes.len(),
        sha256(&bytes)
    );
    let constant = "Date: Sat, 01 Jan 2000 00:00:00 UTC\n\
                    Architectures: amd64 arm64 armel armhf i386 loong64 mips64el ppc64el riscv64 s390x\nSHA256:\n";
    let hashes = format!(" {} {} main/binary-amd64/Packages\n", sha256(&packages), packages.len());
    assert_eq!(door.get(PACKAGES).expect(200).text(), packages);
    assert_eq!(
        door.get(RELEASE).text(),
        format!("Origin: Debian\nSuite: stable\nCodename: stable\n{constant}{hashes}")
    );
    assert_eq!(
        door.get("/apt/debian/dists/other/Release").expect(200).text(),
        format!("Suite: other\n{constant} {} 0 Packages\n", sha256(""))
    );
    assert_eq!(door.get("/apt/debian/pool/a_1%2bb%7e1_amd64.deb").expect(200).body, bytes);
}

#[test]
fn a_pass_that_denies_a_deb_gets_an_index_that_never_had_it() {
    let (project, _upstream) = with_debs(["a 1", "b 1"].map(deb));
    project.door(&["allow", "apt:a", "apt:b"]).success();
    let door = project.serve();
    let pass = project.door(&["sandbox", "create", "eval", "--deny", "apt:b", "--json"]).success().json();
    let client = door.client().token(pass["token"].as_str().unwrap());
    let packages = client.get(PACKAGES).text();
    assert!(packages.contains("Package: a") && !packages.contains("Package: b"));
    assert!(client.get(RELEASE).text().contains(&sha256(packages)));
}

#[test]
fn lists_that_pin_one_file_from_two_suites_serve_it_in_both() {
    let (project, _upstream) = with_suites(&["stable", "next"].map(|name| Suite::new(name, [deb("a 1")])));
    project.configure("upstream.apt.debian.suites = []");
    project.door(&["allow", "apt:a", "--upstream", "debian", "--suite", "next", "--list", "base"]).success();
    project.allowlist("default", "extends = [\"base\"]");
    project.door(&["allow", "apt:a", "--upstream", "debian", "--suite", "stable"]).success();
    let door = project.serve();
    for path in [PACKAGES.to_owned(), PACKAGES.replace("stable", "next")] {
        assert_eq!(door.get(&path).text().matches("Package: a").count(), 1, "{path}");
    }
}

#[test]
fn probing_for_optional_files_is_logged_and_is_no_refusal() {
    let (project, _upstream) = with_debs([deb("a 1")]);
    project.door(&["allow", "apt:a"]).success();
    project.configure("limits.refusals_per_second = 1");
    let door = project.serve();
    for name in ["InRelease", "Release.gpg", "main/i18n/Translation-en.xz", "main/binary-all/Packages.gz"].repeat(40) {
        door.get(&RELEASE.replace("Release", name)).expect(404);
    }
    door.stop();
    assert_eq!(project.requests().iter().filter(|request| request["detail"] == "absent").count(), 160);
    assert!(project.events("alert").is_empty());
    project.door(&["suggest"]).success().never_says("apt");
    project.door(&["audit", "report", "--out", "-"]).success().never_says("InRelease");
    project.door(&["audit", "replay"]).success();
}

#[test]
fn a_flat_repository_answers_at_its_own_address_under_any_alias() {
    let (project, upstream) = with_debs([]);
    let flat = Suite::new("flat", [deb("a 1")]);
    let index = flat.index().replace("pool/", "./pool/");
    upstream.add_file("/debian/InRelease", SigningKey::usual().sign(&flat.release("Packages", index.as_bytes())));
    upstream.add_file("/debian/Packages", index);
    upstream.add_file("/debian/pool/a_1_amd64.deb", deb("a 1").bytes());
    project.configure("proxy.listen = \"127.0.0.1:0\"\nupstream.apt.debian.suites = [\"./\"]");
    project.configure("upstream.apt.debian.aliases = [\"vendor.example/linux/deb\"]");
    project.door(&["allow", "apt:a"]).success();
    let door = project.serve();
    let get = |path: &str| {
        let request = format!("GET http://vendor.example{path} HTTP/1.1\r\nHost: vendor.example\r\n\r\n");
        Client::new(door.proxy.unwrap()).connect().unwrap().exchange(request).unwrap()
    };
    let packages = get("/linux/deb/./Packages").expect(200).text();
    assert!(packages.contains("Filename: pool/a_1") && get("/linux/deb/./Release").text().contains(&sha256(packages)));
    get("/linux/deb/pool/a_1_amd64.deb").expect(200);
    get("/debian/pool/a_1_amd64.deb").expect(403);
    assert!(get("/linux/deb/key.gpg").expect(403).text().contains("door allow file:"));
}

#[test]
fn an_edited_lock_cannot_add_a_line_to_a_page() {
    let (project, _upstream) = with_debs([deb("a 1; Priority: optional")]);
    project.door(&["allow", "apt:a"]).success();
    project.write(LOCK, project.read(LOCK).replace("\"optional\"", "\"optional\\nFilename: other\""));
    project.door(&["lock", "--check"]).exits(2).says("control character");
}
